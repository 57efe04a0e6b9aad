package main

import (
	"github.com/prometheus/common/model"

	"github.com/blindspotexporter/blindspot-exporter/internal/finding"
)

// comparisonRules need several instances or history, so no single exporter can report them.
func comparisonRules() []rule {
	return []rule{
		newRule("CADiffersBetweenNodes", "warning", "15m", `count by (cluster, name, item) (
  count by (cluster, name, item, keys) (blindspot_certificate_file_ca_info)
) > 1`,
			"One CA file holds different keys on different nodes.",
			`{{ $labels.name }}{{ with $labels.item }} ({{ . }}){{ end }} holds {{ $value }} different sets of CA keys:`+
				`{{ range printf "blindspot_certificate_file_ca_info{cluster=%q,name=%q,item=%q}" $labels.cluster $labels.name $labels.item | query | sortByLabel "keys" }} {{ or .Labels.node .Labels.instance }} has {{ .Labels.keys }};{{ end }} what one node signs, another refuses.`),
		newRule("RBACDenialSurge", "warning", "15m", `  max by (cluster) (rate(blindspot_rbac_apiserver_refusals_total[10m]))
>
  clamp_min(5 * max by (cluster) (rate(blindspot_rbac_apiserver_refusals_total[1h] offset 30m)), 0.5)`,
			"The API server refuses far more requests than it used to.",
			`The API server refuses {{ $value | humanize }} requests a second, over five times its earlier rate. An audit source would name who is refused.`),
	}
}

func blockedFromPodsRule() rule {
	r := newRule("MetadataBlockedFromPods", "critical", model.Duration(finding.CriticalFor).String(), `label_replace(
    max by (cluster, node, provider) (blindspot_metadata_reachable{vantage="pod"}) == 0
  and on (cluster, node)
    blindspot_metadata_expected_reachable{vantage="pod"} == 1
  and on (cluster, node)
    blindspot_metadata_reachable{vantage="host"} == 1,
  "name", "$1", "node", "(.*)"
)
unless on (cluster, name)
  blindspot_finding{collector="metadata", item="pod", reason!="MetadataUnreachable"}
unless on (cluster, name)
  blindspot_finding_silenced{collector="metadata", item="pod"}`,
		"The metadata service answers a node, but not its pods.",
		`On node {{ $labels.node }} the {{ $labels.provider }} metadata service answers the host network and not the pod network.`+
			`{{ with printf "blindspot_finding{collector='metadata',item='pod',cluster=%q,name=%q}" $labels.cluster $labels.node | query }} Cause: {{ . | first | label "cause" }}.{{ end }}`)
	return r.quoting(`{{$m := printf "{reason='MetadataUnreachable',item='pod',cluster=%q,name=%q}" $labels.cluster $labels.node}}`,
		"On node {{ $labels.node }} the metadata service answers the host network and not the pod network.")
}
