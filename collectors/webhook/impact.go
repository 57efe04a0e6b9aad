package webhook

import (
	"fmt"

	"github.com/blindspotexporter/blindspot-exporter/internal/facts"
	"github.com/blindspotexporter/blindspot-exporter/internal/finding"
	"github.com/blindspotexporter/blindspot-exporter/internal/text"
)

// impact says what was seen to happen to requests, which decides the severity.
// A latent fault is one that calls have been seen to survive.
func (o *observation) impact(v verdict, latent bool) (finding.Severity, string) {
	_, measured := o.history.failing()
	seen := o.failureSeen()
	either := func(present, future string) string {
		if seen {
			return present
		}
		return future
	}
	onlyEvents := !measured && o.dryRun.failure == "" && !o.complaint.audited
	switch {
	case o.hook.Idle:
		return finding.Info, "Nothing calls it at present."
	case latent:
		return o.latentImpact(v)
	case v.cause == nearTimeout:
		return finding.Warning, "Every request that it matches waits that long."
	case o.blocksLeases(v):
		return finding.Critical, "It fails open, but matches leases: each renewal waits for it, so the controller manager and scheduler " + either("lose leadership.", "will lose leadership.")
	case o.hook.FailOpen:
		return finding.Warning, "It fails open, so its policy " + either("is being skipped.", "will be skipped.") + o.failedOpen(v)
	case v.reason == finding.WebhookCallsFailing && onlyEvents && o.probes.count(probe.answersAPIServer) > 0:
		return finding.Warning, "Only Events say so, and no later call is known."
	case o.hook.Kind == facts.Conversion:
		return finding.Critical, either("Its objects cannot be read", "Its objects will not be readable") + " in other versions, which can stop garbage collection everywhere."
	case o.hook.Kind == facts.APIService:
		return finding.Critical, either("Its API fails", "Its API will fail") + ", and while discovery is incomplete no namespace can finish deleting."
	}
	return finding.Critical, "It fails closed, so the requests that it matches " + either("fail.", "will fail. None has been seen to yet.")
}

func (o *observation) latentImpact(v verdict) (finding.Severity, string) {
	const survives = "Real calls still succeed, probably on connections that were open already. " +
		"A restart of the API server or of the webhook's pods will start the outage, so mend this first."
	byCertificate := v.reason == finding.WebhookUntrusted || v.reason == finding.WebhookNameMismatch
	if byCertificate || o.history.probedHealthy || o.cluster.oneRound {
		return finding.Warning, survives
	}
	return finding.Info, survives + " This probe has never worked since the exporter started, so the calls may simply take another route."
}

func (o *observation) failureSeen() bool {
	return o.dryRun.failure != "" || o.hook.Unavailable != "" || o.history.failingPeriods() > 0 ||
		o.complaint.count > 0 && o.complaint.last.After(o.history.mended)
}

func (o *observation) blocksLeases(v verdict) bool {
	return o.hook.FailOpen && v.cause == finding.CauseTimeout && o.endangersLeases()
}

func (o *observation) failedOpen(v verdict) string {
	failing, measured := o.history.failing()
	if !measured || v.reason == finding.WebhookCallsFailing {
		return ""
	}
	return fmt.Sprintf(" %s failed open lately.", text.Count(int(failing.failed()), "real call"))
}
