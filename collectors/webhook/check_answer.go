package webhook

import (
	"cmp"
	"fmt"
	"time"

	"github.com/blindspotexporter/blindspot-exporter/internal/facts"
	"github.com/blindspotexporter/blindspot-exporter/internal/finding"
)

const speedUp = "See what its handler waits for, and whether its pods are short of CPU. Narrow its rules and selectors so that it is called less."

// checkAnswer reads how the server dealt with a request, once TLS was fine.
func checkAnswer(o *observation) verdict {
	hung := o.probes.where(func(p probe) bool { return p.hangs })
	switch r := o.review; {
	case len(hung) > 0:
		return verdict{finding.WebhookSlow, finding.CauseTimeout, fmt.Sprintf("%s accepts connections, and answers no request: %s.", o.backend, hung), speedUp + logsCommand(o, hung[0])}
	case r == nil || r.fault == "":
		return verdict{}
	case r.fault == finding.CauseTimeout:
		return verdict{finding.WebhookSlow, r.fault, fmt.Sprintf("It did not finish answering a dry-run review within its timeout of %s.", o.hook.Timeout), speedUp}
	case r.fault == "path_not_found", r.fault == "redirect":
		return verdict{finding.WebhookBadResponse, r.fault, fmt.Sprintf("It answers a dry-run review at %s with %s.", cmp.Or(o.backend.URL, o.hook.Path, "/"), r.detail),
			"Set the hook's path to one that this version of the server handles, or deploy the version that matches the configuration."}
	}
	return verdict{finding.WebhookBadResponse, o.review.fault, fmt.Sprintf("It answers a dry-run review with %s.", o.review.detail),
		"Upgrade or correct the server, or list in admissionReviewVersions only the version that it speaks."}
}

// slow is relative to the hook's own timeout.
func slow(latency time.Duration, hook facts.Hook) bool { return latency >= hook.Timeout/2 }

// checkLatency prefers real calls, and falls back on the dry run.
func checkLatency(o *observation) verdict {
	const leastCalls = 3
	recent := sum(o.history.recent...)
	latency, what := recent.latency(), fmt.Sprintf("Its last %.0f real calls took on average", recent.timed)
	if recent.timed < leastCalls {
		if !o.review.answered() {
			return verdict{}
		}
		latency, what = o.review.duration, "A dry-run review took"
	}
	if !slow(latency, o.hook) {
		return verdict{}
	}
	return verdict{finding.WebhookSlow, nearTimeout, fmt.Sprintf("%s %s, of a timeout of %s.", what, latency.Round(time.Millisecond), o.hook.Timeout), speedUp}
}

const nearTimeout = "near_timeout"
