package webhook

import (
	"fmt"

	"github.com/blindspotexporter/blindspot-exporter/internal/facts"
	"github.com/blindspotexporter/blindspot-exporter/internal/finding"
)

// blindSpots returns what the probes could not see of a hook.
func blindSpots(o *observation, reviewing bool) (gaps []finding.Gap) {
	add := func(source, fix string) {
		gaps = append(gaps, finding.Gap{Source: source, Cause: finding.NotProbeable, Fix: fix})
	}
	answering := o.probes.count(probe.answersDirectly)
	switch {
	case o.probes.count(probe.offLimits) > 0:
		add("direct", fmt.Sprintf("%s is local to the API server's host, so only real calls can show its health.", o.backend))
	case answering > 0 && o.probes[0].Pod == "":
		add("pods/proxy", fmt.Sprintf("%s is not served by a pod, so only real calls can show that the API server reaches and trusts it.", o.backend))
	case answering > 0, len(o.probes) == 0:
	case o.backend.URL == "" && !o.cluster.podsAnswer:
		add("direct", "No webhook's pod answers a direct dial from here, so their certificates and answers are not checked. Run the exporter in the cluster, and let it reach them.")
	case o.probes.count(probe.failsAPIServer) == 0:
		add("direct", fmt.Sprintf("%s does not answer the exporter, perhaps because it admits only the API server. Let the exporter reach it to have its certificate checked.", o.backend))
	}
	if reviewing && o.hook.Admission != nil && !o.hook.Idle && answering > 0 && !o.review.answered() && !o.dryRun.conclusive() && probeVerdict(o).reason == "" {
		add("dry-run", fmt.Sprintf("A dry-run review says nothing about %s: it has side effects, wants another caller, or dislikes the made-up object.", o.hook.Item))
	}
	if gap, unchecked := o.routingGap(reviewing); unchecked {
		gaps = append(gaps, gap)
	}
	return gaps
}

// routingGap says when no call of the API server's own has tested its way through the hook's ClusterIP.
func (o *observation) routingGap(dryRuns bool) (finding.Gap, bool) {
	gap := finding.Gap{Source: "service-routing", Cause: finding.NotProbeable}
	called := o.dryRun.conclusive() || len(o.history.recent) > 0
	switch {
	case o.backend.ClusterIP == "" || o.hook.Kind == facts.APIService || o.hook.Idle || called || probeVerdict(o).reason != "":
		return gap, false
	case o.hook.Admission != nil && !dryRuns:
		gap.Cause = finding.Disabled
		gap.Fix = "The API server's path through the ClusterIP is unchecked for webhooks that get no calls. Pass --webhook.dry-run, or set the chart's dryRun.enabled."
	case o.dryRun.missingRights != "":
		gap.Cause = finding.NotConfigured
		gap.Fix = fmt.Sprintf("The API server's path to %s is unchecked. A dry run takes the right to %s; the chart grants it with dryRun.rules.", o.hook.Object, o.dryRun.missingRights)
	default:
		gap.Fix = fmt.Sprintf("No dry run is known to reach %s, so only real calls can test the API server's path through its ClusterIP.", o.hook.Object)
	}
	return gap, true
}
