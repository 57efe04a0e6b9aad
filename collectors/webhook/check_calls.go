package webhook

import (
	"fmt"
	"strings"
	"time"

	"github.com/blindspotexporter/blindspot-exporter/internal/facts"
	"github.com/blindspotexporter/blindspot-exporter/internal/finding"
	"github.com/blindspotexporter/blindspot-exporter/internal/text"
)

// checkCalls reports calls by the API server that fail although the probes found nothing.
func checkCalls(o *observation) verdict {
	failing, measured := o.history.failing()
	message := o.complaint.message
	var evidence string
	switch {
	case o.dryRun.failure != "":
		message, evidence = o.dryRun.failure, fmt.Sprintf("A server-side dry run of %s failed.", o.dryRun.request)
	case measured:
		evidence = fmt.Sprintf("%.0f of its last %.0f real calls failed.", failing.failed(), failing.failed()+failing.answered)
	case o.complaintStands():
		evidence = fmt.Sprintf("Events or the audit log show %s, the last at %s.", text.Count(o.complaint.count, "failed call"), text.Time(o.complaint.last))
	default:
		return verdict{}
	}
	quote := quoteError(message)
	if quote != "" {
		evidence += " The API server said: " + quote + "."
	}
	v := o.quotedPath(message)
	if v.reason == "" {
		v = o.serviceRouting(quote, failing)
	}
	if v.reason == "" {
		v = o.callFailure(quote, failing)
	}
	v.evidence = strings.TrimSpace(evidence + " " + v.evidence)
	return v
}

func (o *observation) callFailure(quote string, failing calls) verdict {
	cause := facts.ConnectionCause(quote)
	v := verdict{reason: finding.WebhookCallsFailing, cause: "call_failed", fix: "Read the error in the API server's log, and the webhook's own log for those times."}
	unseen := o.probes.count(probe.answersAPIServer) == 0
	switch dialFailed := cause != "" && strings.Contains(quote, "dial tcp"); {
	case dialFailed && unseen && o.probes.all(probe.answersDirectly) && cause != finding.CauseDNS:
		v.reason, v.cause = finding.WebhookBlockedFromAPIServer, cause
		v.evidence = fmt.Sprintf("The exporter itself reaches port %d.", o.probes[0].Port)
		v.fix = o.firewallFix(o.probes[0].Port)
		if o.backend.ClusterIP != "" {
			v.fix += "\nIf that port is open already: " + o.routingFix()
		}
	case unseen && o.probes.all(probe.failsDirectly):
		v.reason, v.cause = finding.WebhookUnreachable, transportCause(o.probes[0].direct.Err.Error())
		v.evidence = fmt.Sprintf("It does not answer the exporter either: %s.", o.probes)
		v.fix = "Check that the server runs, and can be reached at this address:" + logsCommand(o, o.probes[0])
	case o.timesOut(cause, failing):
		v.cause, v.fix = finding.CauseTimeout, speedUp+" If it logs no such calls, they never arrive: check the firewall, and Service routing on the control plane."
	case strings.Contains(quote, "x509:"):
		v.cause, v.fix = "tls", o.bundleFix()
	case o.hook.Kind == facts.Conversion && cause == "" && !unseen:
		v.cause, v.fix = "conversion_rejects_object", "The converter is reachable, and fails on some object. Its log names the object: correct that in its stored version."
	case o.hook.FailOpen:
		v.cause = "failing_open"
		if quote == "" && o.backend.ClusterIP != "" && o.probes.allAnswer() {
			v.evidence, v.fix = o.routingSuspicion(), o.routingFix()+"\nIf the routing is in order: "+v.fix
		}
	}
	return v
}

func (o *observation) timesOut(cause string, failing calls) bool {
	return cause == finding.CauseTimeout || failing.timed > 0 && failing.latency() >= o.hook.Timeout*9/10
}

// quotedPath is the fault of the control plane's path that an error quotes. Probes
// take the same tunnel, so if they pass and no calls are seen to fail, that is over.
func (o *observation) quotedPath(message string) verdict {
	v := controlPlanePath(message)
	_, measured := o.history.failing()
	if v.cause == tunnelDown && !measured && o.dryRun.failure == "" && o.probes.count(probe.answersAPIServer) > 0 {
		return verdict{}
	}
	return v
}

// complaintStands reports whether Events and audit records alone show a fault that may still be there.
func (o *observation) complaintStands() bool {
	c := o.complaint
	// The configuration is fine now, so these were about a rollout or an installation.
	outdated := strings.Contains(c.message, "no endpoints available") || strings.Contains(c.message, `" not found`)
	repeated := c.count > 1 || o.quotedPath(c.message).reason != ""
	// Events are stamped in whole seconds.
	answeredSince := o.dryRun.answered || o.history.answeredSince(c.last.Add(time.Second))
	return repeated && !outdated && c.last.After(o.history.mended) && !answeredSince
}
