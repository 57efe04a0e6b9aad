package webhook

import (
	"fmt"
	"strings"
	"time"

	"github.com/blindspotexporter/blindspot-exporter/internal/finding"
	"github.com/blindspotexporter/blindspot-exporter/internal/source/kube"
	"github.com/blindspotexporter/blindspot-exporter/internal/source/served"
	"github.com/blindspotexporter/blindspot-exporter/internal/text"
)

// checkCalls reports real calls that fail although the probes found nothing.
func checkCalls(o *observation) verdict {
	failing, measured := o.history.failing()
	c, quote := o.complaint, o.complaint.quote()
	if !measured && !o.complaintStands() {
		return verdict{}
	}
	evidence := fmt.Sprintf("%.0f of its last %.0f real calls failed.", failing.failed(), failing.failed()+failing.answered)
	if !measured {
		evidence = fmt.Sprintf("Events or the audit log show %s, the last at %s.", text.Count(c.count, "failed call"), text.Time(c.last))
	}
	if quote != "" {
		evidence += " The API server said: " + quote + "."
	}
	if v := o.complainedPath(); v.reason != "" {
		v.evidence = evidence + " " + v.evidence
		return v
	}

	cause := served.Cause(quote)
	v := verdict{finding.WebhookCallsFailing, "call_failed", evidence, "Read the error in the API server's log, and the webhook's own log for those times."}
	unseen := o.probes.count(probe.answersAPIServer) == 0
	switch dialFailed := cause != "" && strings.Contains(quote, "dial tcp"); {
	case dialFailed && unseen && len(o.probes) > 0 && o.probes.count(probe.answersDirectly) == len(o.probes) && cause != served.DNS:
		v.reason, v.cause, v.fix = finding.WebhookBlockedFromAPIServer, cause, o.firewallFix(o.probes[0].Port)
		v.evidence += fmt.Sprintf(" The exporter itself reaches port %d.", o.probes[0].Port)
	case unseen && o.probes.count(probe.failsDirectly) == len(o.probes) && len(o.probes) > 0:
		v.reason, v.cause = finding.WebhookUnreachable, transportCause(o.probes[0].direct.Err.Error())
		v.evidence += fmt.Sprintf(" It does not answer the exporter either: %s.", o.probes)
		v.fix = "Check that the server runs, and can be reached at this address:" + logsCommand(o, o.probes[0])
	case cause == served.Timeout, failing.timed > 0 && failing.latency() >= o.hook.Timeout*9/10:
		v.cause, v.fix = served.Timeout, speedUp+" If it logs no such calls, they never arrive: check the firewall and kube-proxy on the control plane."
	case strings.Contains(c.message, "x509:"):
		v.cause, v.fix = "tls", injectBundle
	case o.hook.Kind == kube.Conversion && cause == "" && !unseen:
		v.cause, v.fix = "conversion_rejects_object", "The converter is reachable, and fails on some object. Its log names the object: correct that in its stored version."
	case o.hook.FailOpen:
		v.cause = "failing_open"
	}
	return v
}

// complainedPath is the fault of the control plane's path that the complaint quotes. Probes
// take the same tunnel, so if they pass and no calls are seen to fail, that is over.
func (o *observation) complainedPath() verdict {
	v := controlPlanePath(o.complaint.message)
	if _, measured := o.history.failing(); v.cause == tunnelDown && !measured && o.probes.count(probe.answersAPIServer) > 0 {
		return verdict{}
	}
	return v
}

// complaintStands reports whether Events and audit records alone show a fault that may still be there.
func (o *observation) complaintStands() bool {
	c := o.complaint
	// The configuration is fine now, so these were about a rollout or an installation.
	outdated := strings.Contains(c.message, "no endpoints available") || strings.Contains(c.message, `" not found`)
	repeated := c.count > 1 || o.complainedPath().reason != ""
	// Events are stamped in whole seconds.
	return repeated && !outdated && c.last.After(o.history.mended) && !o.history.answeredSince(c.last.Add(time.Second))
}
