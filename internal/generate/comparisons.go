package main

// comparisonRules need several instances or history, so no single exporter can report them.
func comparisonRules() []rule {
	return []rule{
		newRule("MetadataBlockedFromPods", "critical", "5m", `label_replace(
    max by (cluster, node, provider) (blindspot_metadata_reachable{vantage="pod"}) == 0
  and on (cluster, node)
    blindspot_metadata_expected_reachable{vantage="pod"} == 1
  and on (cluster, node)
    blindspot_metadata_reachable{vantage="host"} == 1,
  "name", "$1", "node", "(.*)"
)`,
			"The metadata service answers a node, but not its pods.",
			`On node {{ $labels.node }} the {{ $labels.provider }} metadata service answers the host network and not the pod network.`+
				`{{ with printf "blindspot_finding{collector='metadata',item='pod',cluster=%q,name=%q}" $labels.cluster $labels.node | query }} Cause: {{ . | first | label "cause" }}.{{ end }}`),
	}
}
