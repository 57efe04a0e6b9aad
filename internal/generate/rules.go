package main

import (
	"fmt"
	"strings"
	"time"

	"github.com/prometheus/common/model"

	"github.com/blindspotexporter/blindspot-exporter/alerts"
	"github.com/blindspotexporter/blindspot-exporter/internal/finding"
)

type ruleFile struct {
	Groups []ruleGroup `yaml:"groups"`
}

type ruleGroup struct {
	Name  string `yaml:"name"`
	Rules []rule `yaml:"rules"`
}

type rule struct {
	Alert string `yaml:"alert"`
	Expr  string `yaml:"expr"`
	For   string `yaml:"for"`
	// KeepFiringFor bridges a restart of the exporter, which would otherwise resolve and refire.
	KeepFiringFor string            `yaml:"keep_firing_for,omitempty"`
	Labels        map[string]string `yaml:"labels"`
	Annotations   map[string]string `yaml:"annotations"`
}

func newRule(name, severity, duration, expr, summary, description string) rule {
	return rule{
		Alert: finding.AlertPrefix + name, Expr: expr, For: duration, KeepFiringFor: "5m",
		Labels:      map[string]string{"severity": severity},
		Annotations: map[string]string{"summary": summary, "description": description, "runbook_url": runbookURL(name)},
	}
}

func runbookURL(name string) string { return alerts.RunbookBase + finding.AlertPrefix + name + ".md" }

func ruleGroups() []ruleGroup {
	// This one shares a group with the alert that it inhibits, so that both are evaluated at once.
	findings := ruleGroup{Name: "blindspot.findings", Rules: []rule{blockedFromPodsRule()}}
	for _, entry := range finding.Catalogue() {
		if !entry.InfoOnly {
			findings.Rules = append(findings.Rules, findingRules(entry)...)
		}
	}
	return []ruleGroup{findings, {Name: "blindspot.comparisons", Rules: comparisonRules()}, {Name: "blindspot.health", Rules: healthRules()}}
}

// replicaLabels tell one replica of the exporter from another.
const replicaLabels = "instance, pod, container, endpoint, service, job, prometheus_replica"

// findingRules drop cause, so that a change of cause does not restart `for`, and the replica's labels,
// so that two give one alert. Cluster and copied labels stay. A warning that turns critical goes on
// until the critical alert has had its own wait, so getting worse never delays the first notification.
func findingRules(entry finding.Entry) []rule {
	const once = "max without (cause, severity, " + replicaLabels + ") (\n  %s\n)"
	series := func(severity string) string {
		return fmt.Sprintf("blindspot_finding{reason=%q, severity%s}", entry.Reason, severity)
	}
	overlap := model.Duration(3 * finding.CriticalFor)
	critical := fmt.Sprintf(once, series(`="critical"`))
	warning := fmt.Sprintf(once+" and "+once, fmt.Sprintf("last_over_time(%s[%s])", series(`="warning"`), overlap), series(`!="info"`))
	return []rule{findingRule(entry, finding.Critical, finding.CriticalFor, critical), findingRule(entry, finding.Warning, entry.For, warning)}
}

func findingRule(entry finding.Entry, severity finding.Severity, wait time.Duration, expr string) rule {
	sameFinding := []string{"cluster", "node", "reason", "kind", "namespace", "exported_namespace", "name", "item"}
	headline := `{{ $labels.kind }} {{ with or $labels.exported_namespace $labels.namespace }}{{ . }}/{{ end }}{{ $labels.name }}` +
		`{{ with $labels.item }} ({{ . }}){{ end }}{{ with $labels.node }} on node {{ . }}{{ end }}: ` + entry.Summary
	description := headline + `{{ with ` + lookUp("blindspot_finding", sameFinding) + ` }} Cause: {{ . | first | label "cause" }}.{{ end }}`
	if entry.Reason == finding.WebhookBlockedFromAPIServer {
		description += `{{ with ` + lookUp("blindspot_webhook_target_port", []string{"cluster", "kind", "name", "item"}) +
			` }} Allow pod port {{ . | first | value }} from the control plane.{{ end }}`
	}
	if entry.Reason == finding.MetadataHopLimit {
		description += " If that is meant, as it is by default on EKS, set metadata.expect=blocked."
	}
	description += `{{ range ` + lookUp("blindspot_finding_affects", sameFinding, "affected_kind", "affected_namespace", "affected_name") +
		` }} Also affected: {{ .Labels.affected_kind }} {{ with .Labels.affected_namespace }}{{ . }}/{{ end }}{{ .Labels.affected_name }}.{{ end }}`
	r := newRule(string(entry.Reason), string(severity), model.Duration(wait).String(), expr, entry.Summary, description)
	return r.quoting(lookUp("blindspot_finding_info", sameFinding), headline)
}

// quoting adds the annotations that a query of the info series gives. Where that
// is switched off, or the ruler has no queries, they lead to the runbook.
func (r rule) quoting(query, plainEvidence string) rule {
	quote := func(value, fallback string) string {
		return fmt.Sprintf(`{{ with %s }}{{ with first . }}%s{{ end }}{{ else }}%s{{ end }}`, query, value, fallback)
	}
	r.Annotations["evidence"] = quote(`{{ .Labels.evidence }}`, plainEvidence)
	r.Annotations["fix"] = quote(`{{ .Labels.fix }}{{ with .Labels.fix_continued }}{{ printf "\n%s" . }}{{ end }}`,
		"Follow the runbook. The exporter's status page has the evidence and the exact fix.")
	r.Annotations["link"] = quote(`{{ .Labels.link }}`, r.Annotations["runbook_url"])
	return r
}

// lookUp returns a template pipeline that queries the series sharing some labels with the alert.
func lookUp(metric string, shared []string, by ...string) string {
	matchers, values := make([]string, len(shared)), make([]string, len(shared))
	for i, label := range shared {
		matchers[i], values[i] = label+"=%q", "$labels."+label
	}
	query := metric + "{" + strings.Join(matchers, ",") + "}"
	if len(by) > 0 {
		query = "max by (" + strings.Join(by, ",") + ") (" + query + ")"
	}
	return fmt.Sprintf("printf %q %s | query", query, strings.Join(values, " "))
}
