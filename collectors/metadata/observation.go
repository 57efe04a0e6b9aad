package metadata

import (
	"fmt"
	"net/http"
	"slices"
	"time"

	"github.com/blindspotexporter/blindspot-exporter/internal/facts"
	"github.com/blindspotexporter/blindspot-exporter/internal/finding"
)

// observation is what is known of the service after a round.
type observation struct {
	provider, endpoint string
	node, vantage      string
	expectBlocked      bool
	// attempt is the latest. It is not known if no provider could be chosen.
	attempt facts.Fact[attempt]
	// recent says of the latest attempts whether they succeeded, oldest first.
	recent []bool
	// cloud is what DMI or the Node says, if anything.
	cloud string
	// proxy is the host that the environment would send an SDK's calls to, if any.
	proxy string
}

const (
	hostVantage = "host"
	// recentAttempts is how many are remembered, and steadyAttempts in a row end a spell of flapping.
	recentAttempts, steadyAttempts = 10, 5
)

func metadataSource() finding.Source { return finding.Source{Name: "metadata"} }

func (o observation) Readings() (subjects, supporting facts.Readings) {
	if o.attempt.Known() && o.blockUnknown() {
		supporting = facts.Readings{facts.Unread(o.blockGap())}
	}
	return o.attempt.Readings, supporting
}

func (o observation) blockGap() finding.Gap {
	const unknown = "so it is not known whether the service is blocked"
	gap := finding.Gap{Source: "metadata", Cause: finding.Failed}
	switch last := o.last(); {
	case last.stage == stageName:
		gap.Fix = "The name did not resolve, " + unknown + ". Give its address with --metadata.endpoint, or the chart's metadata.endpoint."
	case last.sidecar:
		gap.Cause = finding.NotProbeable
		gap.Fix = fmt.Sprintf("A sidecar answered status %d, %s for pods that have none. Run this instance without one.", last.status, unknown)
	default:
		gap.Fix = fmt.Sprintf("The service, or a proxy or sidecar before it, answered status %d, %s. See what answers at that address.", last.status, unknown)
	}
	return gap
}

// blockUnknown reports whether a failure proves nothing about a block that is expected.
func (o observation) blockUnknown() bool {
	last := o.last()
	busy := last.status == http.StatusTooManyRequests || last.status >= http.StatusInternalServerError
	return o.expectBlocked && !o.attempt.Value.open() && (last.stage == stageName || busy || last.sidecar)
}

func (o observation) last() step { return o.attempt.Value.last() }

// Stages of a probe, in order.
const (
	stageName    = "name"
	stageConnect = "connect"
	stageToken   = "token"
	stageAnswer  = "answer"
)

// step is the outcome of one stage.
type step struct {
	stage    string
	duration time.Duration
	err      error
	status   int
	// genuine says that the answer looks like this provider's. The body itself is never kept.
	genuine bool
	// sidecar says that a mesh's proxy made the answer up.
	sidecar bool
}

func (s step) ok() bool {
	return s.err == nil && (s.status == 0 || s.status == http.StatusOK && s.genuine)
}

// attempt is the stages of one probe, as far as it got.
type attempt []step

func (a attempt) last() step { return a[len(a)-1] }

// open reports whether a pod got what a block is meant to withhold: an answer, or a token.
func (a attempt) open() bool {
	return a.last().ok() || slices.ContainsFunc(a, func(s step) bool { return s.stage == stageToken && s.ok() })
}
