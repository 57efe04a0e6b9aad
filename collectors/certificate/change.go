package certificate

import (
	"cmp"
	"fmt"
	"math"
	"strconv"
	"strings"
	"time"

	"github.com/blindspotexporter/blindspot-exporter/internal/finding"
	"github.com/blindspotexporter/blindspot-exporter/internal/state"
	"github.com/blindspotexporter/blindspot-exporter/internal/text"
)

// plannedAfter is the share of its life after which replacing a CA is routine.
const plannedAfter = 0.6

// earlyBy allows for the slack in a stated renewal time.
const earlyBy = 0.85

// change is a replacement that is worth reporting. The zero value is none.
type change struct {
	cause finding.Cause
	// summary is a sentence without its full stop.
	summary string
	// routine, if set, says why the change is only information.
	routine string
	// oldKey and newKey are those of the CA concerned.
	oldKey, newKey string
}

func (c change) found() bool    { return c.cause != "" }
func (c change) alarming() bool { return c.found() && c.routine == "" }

// ofKeys tells a new CA or issuer from new dates.
func (c change) ofKeys() bool {
	return c.cause == finding.CauseCAKeyChanged || c.cause == finding.CauseIssuerChanged
}

// compare describes the replacement of old by current at the time at.
func compare(old, current state.Identity, at time.Time) change {
	keys, dates := compareKeys(old, current, at), compareDates(old, current)
	if !keys.found() || !keys.alarming() && dates.alarming() && !current.CA {
		return dates
	}
	return keys
}

// compareDates sees a certificate that will need renewing sooner than its predecessor led anyone to plan for.
func compareDates(old, current state.Identity) change {
	const tolerance = 0.1 // of the old lifetime; issuers round and backdate
	oldLife, life := old.NotAfter-old.NotBefore, current.NotAfter-current.NotBefore
	shrank := float64(life) < (1-tolerance)*float64(oldLife)
	inWords := func(seconds int64) string {
		return text.Duration(time.Duration(min(seconds, math.MaxInt32*4)) * time.Second)
	}
	c := change{cause: finding.CauseEndMovedEarlier}
	if shrank {
		c.cause = finding.CauseLifetimeShrank
	}
	switch {
	case old.NotAfter-current.NotAfter > min(int64(time.Hour.Seconds()), oldLife/100):
	case shrank:
		c.routine = "The new certificate ends no earlier than the old one."
	default:
		return change{}
	}
	c.summary = fmt.Sprintf("The end of %q moved from %s to %s, and its lifetime from %s to %s", current.Subject,
		text.Time(time.Unix(old.NotAfter, 0)), text.Time(time.Unix(current.NotAfter, 0)), inWords(oldLife), inWords(life))
	return c
}

func compareKeys(old, current state.Identity, at time.Time) change {
	switch {
	case old.CA && current.CA && old.Key != current.Key:
		return change{
			cause: finding.CauseCAKeyChanged, oldKey: old.Key, newKey: current.Key,
			summary: fmt.Sprintf("The CA %s was replaced by %s",
				describe(old.Subject, old.Key, old.NotAfter), describe(current.Subject, current.Key, current.NotAfter)),
			routine: routine(old, current, old.Key, old.NotBefore, old.NotAfter, at),
		}
	case selfSignedLeaf(old) && selfSignedLeaf(current):
		// It has no issuer to keep, and each renewal may bring a new key.
	case issuerChanged(old, current):
		// Where the issuer's dates are unknown, a change at the certificate's normal renewal is weak evidence.
		from, until := cmp.Or(old.IssuerNotBefore, old.NotBefore), cmp.Or(old.IssuerNotAfter, old.NotAfter)
		oldKey, newKey := cmp.Or(old.IssuerKey, old.IssuerKeyName), cmp.Or(current.IssuerKey, current.IssuerKeyName)
		return change{
			cause: finding.CauseIssuerChanged, oldKey: oldKey, newKey: newKey,
			summary: fmt.Sprintf("The issuer of %q changed from %s to %s", current.Subject,
				describe(old.Issuer, oldKey, old.IssuerNotAfter), describe(current.Issuer, newKey, current.IssuerNotAfter)),
			routine: routine(old, current, old.IssuerKey, from, until, at),
		}
	}
	return change{}
}

func selfSignedLeaf(id state.Identity) bool {
	return !id.CA && id.Subject == id.Issuer && id.IssuerKey != "" && (id.Key == id.IssuerKey || id.Key == "")
}

// issuerChanged goes by key, and by name only if neither certificate tells its issuer's key.
func issuerChanged(old, current state.Identity) bool {
	switch {
	case old.IssuerKey != "" && current.IssuerKey != "":
		return old.IssuerKey != current.IssuerKey
	case old.IssuerKeyName != "" && current.IssuerKeyName != "":
		return old.IssuerKeyName != current.IssuerKeyName
	}
	return old.Issuer != current.Issuer
}

func routine(old, current state.Identity, oldKey string, from, until int64, at time.Time) string {
	switch {
	case oldKey != "" && strings.Contains(current.Bundle, oldKey), overlaps(old.Bundle, current):
		return "Old and new overlap in the bundle, as in a planned rotation."
	case old.Root != "" && old.Root == current.Root:
		return "Both chain to the same root."
	case old.RenewBy != 0 && float64(at.Unix()-old.NotBefore) >= earlyBy*float64(old.RenewBy-old.NotBefore):
		return "Its owner had planned a renewal for about this time."
	case float64(at.Unix()-from) >= plannedAfter*float64(until-from):
		return "The old one was past 60% of its life."
	}
	return ""
}

// overlaps reports whether the old bundle already held the CA that is used now.
func overlaps(oldBundle string, current state.Identity) bool {
	key := current.IssuerKey
	if current.CA {
		key = current.Key
	}
	return key != "" && strings.Contains(oldBundle, key)
}

func describe(name, key string, notAfter int64) string {
	var details []string
	if key != "" {
		details = append(details, "key "+key)
	}
	if notAfter != 0 {
		details = append(details, "valid until "+text.Time(time.Unix(notAfter, 0)))
	}
	if details == nil {
		return strconv.Quote(name)
	}
	return fmt.Sprintf("%q (%s)", name, strings.Join(details, ", "))
}
