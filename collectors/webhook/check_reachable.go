package webhook

import (
	"cmp"
	"fmt"

	"github.com/blindspotexporter/blindspot-exporter/internal/facts"
	"github.com/blindspotexporter/blindspot-exporter/internal/finding"
	"github.com/blindspotexporter/blindspot-exporter/internal/text"
)

// checkReachable compares the two vantages. A failed direct dial alone is never a
// fault: hardened hooks admit only the API server.
func checkReachable(o *observation) verdict {
	for _, p := range o.probes.where(probe.failsAPIServer) {
		if v := controlPlanePath(p.viaAPIServer.failure); v.reason != "" {
			v.evidence = fmt.Sprintf("The API server cannot reach %s (%s). %s", p, p.viaAPIServer.failure, v.evidence)
			return v
		}
	}
	blocked, siblingsAnswer := o.probes.where(probe.blocked), o.probes.count(probe.answersDirectly) > 0
	dead := o.probes.where(func(p probe) bool {
		if p.viaAPIServer != nil || !p.failsDirectly() {
			return p.failsDirectly() && p.failsAPIServer()
		}
		// Without the API server's view, only a refusal beside pods that answer is strong enough.
		return siblingsAnswer && facts.ConnectionCause(p.direct.Err.Error()) == finding.CauseRefused
	})
	switch {
	case len(dead) > 0 && len(dead) == len(o.probes):
		return unreachable(o, dead)
	case len(dead) > 0:
		return someFailing(o, dead)
	case len(blocked) > 0:
		return blockedFromAPIServer(o, blocked)
	}
	return verdict{}
}

func transportCause(failure string) string {
	return cmp.Or(facts.ConnectionCause(failure), finding.CauseReset)
}

func blockedFromAPIServer(o *observation, blocked probes) verdict {
	port, failure := blocked[0].Port, blocked[0].viaAPIServer.failure
	share := ""
	if len(blocked) < len(o.probes) {
		share = fmt.Sprintf("%d of the %d endpoints of ", len(blocked), len(o.probes))
	}
	return verdict{finding.WebhookBlockedFromAPIServer, transportCause(failure),
		fmt.Sprintf("The API server cannot reach %s%s on pod port %d (%s), though the exporter can: %s.", share, o.backend, port, failure, blocked),
		o.firewallFix(port)}
}

func unreachable(o *observation, dead probes) verdict {
	failure := dead[0].viaAPIServer.failure
	v := verdict{finding.WebhookUnreachable, transportCause(failure),
		fmt.Sprintf("%s is ready, but answers neither the API server (%s) nor the exporter: %s.", o.backend, failure, dead),
		fmt.Sprintf("Check that the process serves TLS on port %d, on all addresses, and that this is the Service's targetPort:", dead[0].Port) + logsCommand(o, dead[0])}
	if !o.cluster.podsAnswer && v.cause == finding.CauseTimeout {
		v.evidence += " No pod answers from where the exporter runs, so a firewall before the API server looks just the same."
		v.fix = o.firewallFix(dead[0].Port) + "\nIf that port is open already: " + v.fix
	}
	return v
}

const someEndpoints = "some_endpoints_failing"

func someFailing(o *observation, dead probes) verdict {
	var names []string
	for _, p := range dead {
		name := p.String()
		if owner := o.cluster.owners[o.podRef(p)]; owner.Kind != "" {
			name += " of " + owner.Kind + " " + owner.Name
		}
		names = append(names, name)
	}
	return verdict{finding.WebhookUnreachable, someEndpoints,
		fmt.Sprintf("%d of %d ready endpoints of %s do not answer, so that share of calls fails: %s.", len(dead), len(o.probes), o.backend, text.List(names)),
		"If these pods belong to something else, narrow the Service's selector. If not, see why they do not listen:" + logsCommand(o, dead[0])}
}

func logsCommand(o *observation, p probe) string {
	if p.Pod == "" {
		return text.Command("openssl", "s_client", "-connect", p.Address(), "-servername", o.backend.ServerName)
	}
	return text.Command("kubectl", "logs", "-n", o.backend.Namespace, p.Pod)
}
