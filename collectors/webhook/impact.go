package webhook

import (
	"fmt"
	"slices"
	"time"

	"github.com/blindspotexporter/blindspot-exporter/internal/facts"
	"github.com/blindspotexporter/blindspot-exporter/internal/finding"
	"github.com/blindspotexporter/blindspot-exporter/internal/text"
)

// impact says what was seen to happen to requests, which decides the severity.
func (h *hookState) impact(d diagnosis) (finding.Severity, string) {
	v := d.verdict
	either := func(present, future string) string {
		if h.failureSeen() {
			return present
		}
		return future
	}
	switch {
	case h.hook.Idle:
		return finding.Info, "Nothing calls it at present."
	case h.selectsNothing && !h.failureSeen():
		return finding.Info, "Its namespaceSelector matches no namespace, so nothing calls it at present."
	case d.latent:
		return h.latentImpact(v)
	case v.Cause == finding.CauseNearTimeout:
		return finding.Warning, "Every request that it matches waits that long."
	case v.Cause == finding.CauseSlowTail:
		return finding.Warning, "Requests wait that long, and a call that takes a little longer fails."
	case d.burst:
		return finding.Warning, "That was a short burst, and no call has failed since."
	case h.blocksLeases(v):
		return finding.Critical, "It fails open, but matches leases: each renewal waits for it, " +
			"so the controller manager and scheduler " + either("lose leadership.", "will lose leadership.")
	case h.hook.FailOpen && !h.failsOpen():
		return finding.Critical, "Its failurePolicy is Ignore, but that does not cover this error: the API server refuses these requests."
	case h.hook.FailOpen:
		return finding.Warning, "It fails open, so its policy " + either("is being skipped.", "will be skipped.") + h.failedOpen(v)
	case h.hook.Kind == facts.Conversion:
		return finding.Critical, either("Its objects cannot be read", "Its objects will not be readable") +
			" in other versions, which can stop garbage collection everywhere."
	case h.hook.Kind == facts.APIService:
		return finding.Critical, either("Its API fails", "Its API will fail") +
			", and while discovery is incomplete no namespace can finish deleting."
	}
	return finding.Critical, "It fails closed, so the requests that it matches " +
		either("fail.", "will fail. None has been seen to yet.")
}

func (h *hookState) latentImpact(v finding.Verdict) (finding.Severity, string) {
	const survives = "Real calls still succeed, probably on connections that were open already. " +
		"A restart of the API server or of the webhook's pods will start the outage, so fix this first."
	if aboutCertificate(v.Reason) || h.history.probedHealthy || h.cluster.oneRound {
		return finding.Warning, survives
	}
	return finding.Info, survives +
		" This probe has never worked since the exporter started, so the calls may simply take another route."
}

// isBurst reports whether something was seen in only one or two rounds, and not in this round.
// It stays on record for the whole traffic window, and must not page for that long.
func isBurst(rounds int, last, now time.Time) bool {
	const lasting, justNow = 3, 25 * time.Second
	return rounds < lasting && now.Sub(last) > justNow
}

func (h *hookState) onlyABurst() bool {
	if h.dryRun.failed() || h.cluster.oneRound {
		return false
	}
	if periods := h.history.failingPeriods(); periods > 0 {
		return isBurst(periods, h.history.failedBy, h.cluster.now)
	}
	const round = 30 * time.Second
	return isBurst(1+int(h.errors.last.Sub(h.errors.first)/round), h.errors.last, h.cluster.now)
}

func (h *hookState) failureSeen() bool {
	reported := h.errors.count > 0 && h.errors.last.After(h.history.recovered)
	return reported || h.dryRun.failed() || h.hook.Unavailable != "" || h.history.failingPeriods() > 0 ||
		h.cluster.holdUpDeletion.Has(h.hook.Mention)
}

// failsOpen reports whether requests get past the hook when it fails. The API server's count overrules its failurePolicy.
func (h *hookState) failsOpen() bool {
	refused := func(c calls) bool { return c.failedClosed > 0 && !c.since.Before(h.history.failsOpenSince) }
	return h.hook.FailOpen && (h.sharesName || !h.history.isFailing() || !slices.ContainsFunc(h.history.recent, refused))
}

func (h *hookState) blocksLeases(v finding.Verdict) bool {
	return h.hook.FailOpen && v.Cause == finding.CauseTimeout && h.endangersLeases()
}

func (h *hookState) failedOpen(v finding.Verdict) string {
	failing, measured := h.history.failing()
	if !measured || v.Reason == finding.WebhookCallsFailing {
		return ""
	}
	return fmt.Sprintf(" %s failed open lately.", text.Count(int(failing.failed()), "real call"))
}
