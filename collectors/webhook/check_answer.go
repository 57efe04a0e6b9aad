package webhook

import (
	"cmp"
	"fmt"
	"time"

	"github.com/blindspotexporter/blindspot-exporter/internal/facts"
	"github.com/blindspotexporter/blindspot-exporter/internal/finding"
)

func speedUpFix() finding.Fix {
	return finding.Say("See what its handler waits for, and whether its pods are short of CPU. " +
		"Narrow its rules and selectors so that it is called less.")
}

// checkAnswer reads how the server dealt with a request, once TLS was fine.
// No answer is bad, and so is one that the API server would not accept.
func checkAnswer(h *hookState) finding.Verdict {
	if hung := h.probes.where(func(p probe) bool { return p.hangs }); len(hung) > 0 {
		return finding.Verdict{
			Reason: finding.WebhookSlow, Cause: finding.CauseTimeout,
			Evidence: fmt.Sprintf("%s accepts connections, and answers no request: %s.", h.backend, hung),
			Fix:      speedUpFix().Run(h.logsCommand(hung[0])),
		}
	}
	if h.review == nil || h.review.fault == "" {
		return finding.Verdict{}
	}
	v := finding.Verdict{Reason: finding.WebhookBadResponse, Cause: h.review.fault}
	switch h.review.fault {
	case finding.CauseTimeout:
		v.Reason, v.Fix = finding.WebhookSlow, speedUpFix()
		v.Evidence = fmt.Sprintf("%s did not finish answering a dry-run review within its timeout of %s.",
			h.subject(), h.hook.Timeout)
	case finding.CausePathNotFound, finding.CauseRedirect:
		return h.wrongPath(h.review.fault, "a dry-run review", h.review.detail)
	default:
		v.Evidence = fmt.Sprintf("%s answers a dry-run review with %s.", h.subject(), h.review.detail)
		v.Fix = finding.Say("Upgrade or correct the server, or list in admissionReviewVersions only the version that it speaks.")
	}
	return v
}

func (h *hookState) path() string { return cmp.Or(h.backend.URL, h.hook.Path, "/") }

func (h *hookState) wrongPath(cause finding.Cause, caller, answer string) finding.Verdict {
	return finding.Verdict{
		Reason: finding.WebhookBadResponse, Cause: cause,
		Evidence: fmt.Sprintf("%s answers %s at %s with %s.", h.subject(), caller, h.path(), answer),
		Fix: finding.Say("Set the hook's path to one that this version of the server handles, " +
			"or deploy the version that matches the configuration."),
	}
}

// slow is relative to the hook's own timeout.
func slow(latency time.Duration, hook facts.Hook) bool { return latency >= hook.Timeout/2 }

// checkTail reads the slowest of the real calls. Half of the timeout is bad, unless it was a single call.
func checkTail(h *hookState) finding.Verdict {
	slowest := h.history.telling().tail()
	if slowest.calls < 2 || !slow(slowest.mean, h.hook) {
		return finding.Verdict{}
	}
	return finding.Verdict{
		Reason: finding.WebhookSlow, Cause: finding.CauseSlowTail, Fix: speedUpFix(),
		Evidence: fmt.Sprintf("%s is slow at times: %.0f of its last %.0f real calls took about %s, of a timeout of %s.",
			h.subject(), slowest.calls, slowest.of, slowest.mean.Round(100*time.Millisecond), h.hook.Timeout),
	}
}

// checkLatency reads the duration of real calls, or else of the review. Half of the timeout is bad.
func checkLatency(h *hookState) finding.Verdict {
	recent := h.history.telling()
	var latency time.Duration
	var what string
	switch {
	case h.history.hasLatency():
		latency, what = recent.latency(), fmt.Sprintf("its last %.0f real calls took on average", recent.timed)
	case h.review.answered() && h.hook.Admission != nil:
		latency, what = h.review.duration, "a dry-run review took"
	}
	if what == "" || !slow(latency, h.hook) {
		return finding.Verdict{}
	}
	return finding.Verdict{
		Reason: finding.WebhookSlow, Cause: finding.CauseNearTimeout, Fix: speedUpFix(),
		Evidence: fmt.Sprintf("%s is slow: %s %s, of a timeout of %s.",
			h.subject(), what, latency.Round(time.Millisecond), h.hook.Timeout),
	}
}
