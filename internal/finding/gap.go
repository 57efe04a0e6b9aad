package finding

import (
	"errors"
	"slices"
)

// Gap is something that could not be checked: neither healthy nor a fault.
// Sources return it as their error.
type Gap struct {
	Source string `json:"source"`
	Cause  string `json:"cause"`
	// Fix says what happened and which permission or setting closes the gap.
	Fix string `json:"fix"`
	// Stale says that the source goes on giving what it last knew.
	Stale bool `json:"-"`
}

// APIServer is the source of the gaps that keep a collector from the cluster as a whole.
const APIServer = "apiserver"

// Causes of gaps.
const (
	NotConfigured = "not_configured"
	Disabled      = "disabled"
	NotProbeable  = "not_probeable"
	Forbidden     = "forbidden"
	Unauthorized  = "unauthorized"
	Unreachable   = "unreachable"
	Untrusted     = "untrusted"
	Unreadable    = "unreadable"
	Throttled     = "throttled"
	NotFound      = "not_found"
	TimedOut      = "timeout"
	Failed        = "error"
	// Conflict is a write that another writer got to first.
	Conflict = "conflict"
	// Locked is a key store that no password opens.
	Locked = "locked"
	// NoEvents, BadRecords and Overflow say how an audit source falls short.
	NoEvents   = "no_events"
	BadRecords = "bad_records"
	Overflow   = "overflow"
)

func (g *Gap) Error() string { return g.Fix }

// IsGap reports whether err is a gap with the given cause.
func IsGap(err error, cause string) bool {
	gap, ok := errors.AsType[*Gap](err)
	return ok && gap.Cause == cause
}

// ChosenCauses lists the causes that follow from how the user set things up. They never alert.
func ChosenCauses() []string { return []string{NotConfigured, Disabled, NotProbeable} }

// Chosen reports whether the gap follows from how the user set things up.
func (g *Gap) Chosen() bool { return slices.Contains(ChosenCauses(), g.Cause) }

// Unchecked is a gap as one collector met it.
type Unchecked struct {
	Collector string `json:"collector"`
	Gap
}
