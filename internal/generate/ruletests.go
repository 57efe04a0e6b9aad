package main

import (
	"fmt"
	"strings"
	"time"

	"github.com/blindspotexporter/blindspot-exporter/internal/finding"
)

// findingRuleTests returns promtool tests that put every finding's alert through the same stories.
func findingRuleTests() string {
	var b strings.Builder
	waits := map[time.Duration]bool{}
	b.WriteString("rule_files: [../rules.yml]\ntests:\n")
	for _, entry := range finding.Catalogue() {
		if entry.InfoOnly {
			continue
		}
		b.WriteString(restartStory(entry))
		if !entry.Warns && !waits[entry.For] { // nothing else differs
			b.WriteString(worseningStory(entry))
			waits[entry.For] = true
		}
	}
	return b.String()
}

func restartStory(entry finding.Entry) string {
	severity, wait := finding.Critical, int(finding.CriticalFor.Minutes())
	if entry.Warns {
		severity, wait = finding.Warning, int(entry.For.Minutes())
	}
	return fmt.Sprintf(`  - name: %[1]s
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
`, entry.Reason, fmt.Sprintf(`reason=%q,severity=%q,cluster="eu",namespace="monitoring",exported_namespace="shop",name="a"`, entry.Reason, severity),
		fmt.Sprintf(`alertname="%s%s",alertstate="firing"`, finding.AlertPrefix, entry.Reason), wait-1, wait)
}

func worseningStory(entry finding.Entry) string {
	wait := int(entry.For.Minutes())
	return fmt.Sprintf(`  - name: %[1]s turns critical just as its warning is due
    interval: 1m
    input_series:
      - {series: 'blindspot_finding{reason="%[1]s",severity="warning",name="a"}', values: 1x%[2]d stale}
      - {series: 'blindspot_finding{reason="%[1]s",severity="critical",name="a"}', values: _x%[3]d 1x20}
    promql_expr_test:
      - {expr: &%[1]sFiring 'count by (severity) (ALERTS{alertstate="firing",reason="%[1]s"})', eval_time: %[2]dm, exp_samples: []}
      - {expr: *%[1]sFiring, eval_time: %[3]dm, exp_samples: [{value: 1, labels: '{severity="warning"}'}]}
      - {expr: *%[1]sFiring, eval_time: %[4]dm, exp_samples: [{value: 1, labels: '{severity="critical"}'}]}
`, entry.Reason, wait-1, wait, wait+10)
}
