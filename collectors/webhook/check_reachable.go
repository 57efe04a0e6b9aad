package webhook

import (
	"cmp"
	"fmt"

	"github.com/blindspotexporter/blindspot-exporter/internal/finding"
	"github.com/blindspotexporter/blindspot-exporter/internal/source/served"
	"github.com/blindspotexporter/blindspot-exporter/internal/text"
)

// checkReachable compares the two vantages. A failed direct dial alone is never a
// fault: hardened hooks admit only the API server.
func checkReachable(o *observation) verdict {
	blocked := o.probes.where(func(p probe) bool { return p.answersDirectly() && p.failsAPIServer() })
	dead := o.probes.where(func(p probe) bool { return p.failsDirectly() && p.failsAPIServer() })
	switch {
	case len(dead) == len(o.probes):
		return unreachable(o, dead)
	case len(dead) > 0:
		return someFailing(o, dead)
	case len(blocked) > 0:
		return blockedFromAPIServer(o, blocked)
	}
	return verdict{}
}

func transportCause(failure string) string { return cmp.Or(served.Cause(failure), served.Reset) }

func blockedFromAPIServer(o *observation, blocked probes) verdict {
	port, failure := blocked[0].Port, blocked[0].viaAPIServer.failure
	return verdict{finding.WebhookBlockedFromAPIServer, transportCause(failure),
		fmt.Sprintf("The API server cannot reach pod port %d on %d of %s of %s (%s), though the exporter can: %s.",
			port, len(blocked), text.Count(len(o.probes), "endpoint"), o.backend, failure, blocked),
		firewallFix(port)}
}

func firewallFix(port int32) string {
	return fmt.Sprintf("Allow TCP port %d from the control plane to the nodes and their pods, in the firewall and in any NetworkPolicy. It is the pod's port that counts, not the Service's.", port)
}

func unreachable(o *observation, dead probes) verdict {
	failure := dead[0].viaAPIServer.failure
	v := verdict{finding.WebhookUnreachable, transportCause(failure),
		fmt.Sprintf("%s is ready, but answers neither the API server (%s) nor the exporter: %s.", o.backend, failure, dead),
		fmt.Sprintf("Check that the process serves TLS on port %d, on all addresses, and that this is the Service's targetPort:", dead[0].Port) + logsCommand(o, dead[0])}
	if !o.podsAnswer && v.cause == served.Timeout {
		v.evidence += " No pod answers from where the exporter runs, so a firewall before the API server looks just the same."
		v.fix = firewallFix(dead[0].Port) + " If that is open already:\n" + v.fix
	}
	return v
}

func someFailing(o *observation, dead probes) verdict {
	return verdict{finding.WebhookUnreachable, "some_endpoints_failing",
		fmt.Sprintf("%d of %d ready endpoints of %s do not answer, so that share of calls fails: %s.", len(dead), len(o.probes), o.backend, dead),
		"If these pods belong to something else, narrow the Service's selector. If not, see why they do not listen:" + logsCommand(o, dead[0])}
}

func logsCommand(o *observation, p probe) string {
	if p.Pod == "" {
		return text.Command("openssl", "s_client", "-connect", p.Address(), "-servername", o.backend.ServerName)
	}
	return text.Command("kubectl", "logs", "-n", o.backend.Namespace, p.Pod)
}
