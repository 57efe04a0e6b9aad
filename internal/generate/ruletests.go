package main

import (
	"fmt"
	"strings"

	"github.com/blindspotexporter/blindspot-exporter/internal/finding"
)

// findingRuleTests returns promtool tests that put every finding's alert through the same story.
func findingRuleTests() string {
	var b strings.Builder
	b.WriteString("rule_files: [../rules.yml]\ntests:\n")
	for _, entry := range finding.Catalogue() {
		if entry.InfoOnly {
			continue
		}
		fmt.Fprintf(&b, `  - name: %[1]s
    interval: 1m
    input_series:
      # Two replicas on OpenShift. The cause changes at 1m, both restart at 21m, and it is mended at 31m.
      - {series: 'blindspot_finding{%[2]s,cause="first",pod="a"}', values: 1 stale}
      - {series: 'blindspot_finding{%[2]s,cause="second",pod="a"}', values: _ 1x19 stale _ 1x7 stale}
      - {series: 'blindspot_finding{%[2]s,cause="second",pod="b"}', values: _ 1x19 stale _ 1x7 stale}
      - {series: 'blindspot_finding{reason="%[1]s",severity="info",name="weak"}', values: 1x40}
    promql_expr_test:
      - {expr: 'ALERTS{%[3]s}', eval_time: %[4]dm, exp_samples: []}
      - {expr: 'ALERTS{%[3]s}', eval_time: %[5]dm, exp_samples: &%[1]s [{value: 1, labels: 'ALERTS{%[3]s,%[2]s}'}]}
      - {expr: 'ALERTS{%[3]s}', eval_time: 22m, exp_samples: *%[1]s}
      - {expr: 'ALERTS{%[3]s}', eval_time: 24m, exp_samples: *%[1]s}
      - {expr: 'ALERTS{%[3]s}', eval_time: 38m, exp_samples: []}
`, entry.Reason, fmt.Sprintf(`reason=%q,severity="critical",cluster="eu",namespace="monitoring",exported_namespace="shop",name="a"`, entry.Reason),
			fmt.Sprintf(`alertname="%s%s",alertstate="firing"`, finding.AlertPrefix, entry.Reason), int(entry.For.Minutes())-1, int(entry.For.Minutes()))
	}
	return b.String()
}
