package webhook

import (
	"fmt"
	"strings"

	"github.com/blindspotexporter/blindspot-exporter/internal/finding"
	"github.com/blindspotexporter/blindspot-exporter/internal/text"
)

// unavailable goes by the aggregator's own condition, and takes the cause from the probes.
func unavailable(o *observation, probed verdict) verdict {
	v := controlPlanePath(o.hook.Unavailable)
	if v.reason == "" {
		v = probed
	}
	if v.reason == "" && o.probes.all(probe.answersAPIServer) && o.dialedClusterIP(o.hook.Unavailable) {
		v = o.clusterIPBlocked()
	}
	switch v.reason {
	case finding.WebhookServiceMissing, finding.WebhookNoEndpoints:
	case finding.WebhookUnreachable:
		v.cause = "unreachable"
	case finding.WebhookBlockedFromAPIServer:
		if !onAPIServersSide(v.cause) && v.cause != serviceRouting {
			v.cause = "blocked_from_apiserver"
		}
	default:
		v = verdict{cause: "discovery_failed", fix: "Its server does not answer discovery. Read its log; if it was uninstalled, delete what it left behind:" +
			text.Command("kubectl", "delete", "apiservice", o.hook.Name)}
	}
	v.reason = finding.APIServiceUnavailable
	v.evidence = strings.TrimSpace(fmt.Sprintf("It is not available (%s). %s", o.hook.Unavailable, v.evidence))
	return v
}

func onAPIServersSide(cause string) bool {
	return cause == tunnelDown || cause == proxyInWay || cause == notRoutable
}
