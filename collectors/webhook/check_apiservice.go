package webhook

import (
	"fmt"
	"strings"

	"github.com/blindspotexporter/blindspot-exporter/internal/finding"
)

// checkAPIService reads the aggregator's own condition: Available=False is bad. It takes the cause from the probes.
func checkAPIService(h *hookState, probed finding.Verdict) finding.Verdict {
	condition := h.hook.Unavailable
	if condition == "" {
		return finding.Verdict{}
	}
	v := checkControlPlanePath(condition)
	if !v.Found() {
		v = probed
	}
	if !v.Found() && h.probes.all(probe.answersAPIServer) && h.dialedClusterIP(condition) {
		v = h.clusterIPBlocked()
	}
	switch v.Reason {
	case finding.WebhookServiceMissing, finding.WebhookNoEndpoints:
	case finding.WebhookUnreachable:
		v.Cause = finding.CauseUnreachable
	case finding.WebhookBlockedFromAPIServer:
		if !onAPIServersSide(v.Cause) && v.Cause != finding.CauseServiceRouting {
			v.Cause = finding.CauseBlockedFromAPIServer
		}
	default:
		v = finding.Verdict{Cause: finding.CauseDiscoveryFailed}
		v.Fix = finding.Say("Its server does not answer discovery. Read its log.").
			Otherwise("If it was uninstalled, delete what it left behind:").
			Run(finding.Kubectl("delete", "apiservice").Arg(h.hook.Name))
	}
	v.Reason = finding.APIServiceUnavailable
	v.Evidence = strings.TrimSpace(fmt.Sprintf("%s is not available (%s). %s", h.subject(), condition, v.Evidence))
	return v
}
