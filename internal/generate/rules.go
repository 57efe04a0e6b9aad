package main

import (
	"fmt"
	"strings"

	"github.com/prometheus/common/model"

	"github.com/blindspotexporter/blindspot-exporter/internal/finding"
)

const runbooks = "https://github.com/blindspotexporter/blindspot-exporter/blob/main/alerts/runbooks/"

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
		Annotations: map[string]string{"summary": summary, "description": description, "runbook_url": runbooks + finding.AlertPrefix + name + ".md"},
	}
}

func ruleGroups() []ruleGroup {
	findings := ruleGroup{Name: "blindspot.findings"}
	for _, entry := range finding.Catalogue() {
		if !entry.InfoOnly {
			findings.Rules = append(findings.Rules, findingRule(entry))
		}
	}
	return []ruleGroup{findings, {Name: "blindspot.comparisons", Rules: comparisonRules()}, {Name: "blindspot.health", Rules: healthRules()}}
}

// replicaLabels tell one replica of the exporter from another.
const replicaLabels = "instance, pod, container, endpoint, service, job, prometheus_replica"

// findingRule drops cause, so that a change of cause does not restart `for`, and
// the replica's labels, so that two give one alert. Cluster and copied labels stay.
func findingRule(entry finding.Entry) rule {
	expr := fmt.Sprintf("max without (cause, "+replicaLabels+") (\n  blindspot_finding{reason=%q, severity!=\"info\"}\n)", entry.Reason)
	sameFinding := []string{"cluster", "node", "reason", "kind", "namespace", "exported_namespace", "name", "item"}
	description := `{{ $labels.kind }} {{ with or $labels.exported_namespace $labels.namespace }}{{ . }}/{{ end }}{{ $labels.name }}` +
		`{{ with $labels.item }} ({{ . }}){{ end }}{{ with $labels.node }} on node {{ . }}{{ end }}: ` + entry.Summary +
		`{{ with ` + lookUp("blindspot_finding", sameFinding) + ` }} Cause: {{ . | first | label "cause" }}.{{ end }}`
	if entry.Reason == finding.WebhookBlockedFromAPIServer {
		description += `{{ with ` + lookUp("blindspot_webhook_target_port", []string{"cluster", "kind", "name", "item"}) +
			` }} Allow pod port {{ . | first | value }} from the control plane.{{ end }}`
	}
	if entry.Reason == finding.MetadataHopLimit {
		description += " If that is meant, as it is by default on EKS, set metadata.expect=blocked."
	}
	description += `{{ range ` + lookUp("blindspot_finding_affects", sameFinding, "affected_kind", "affected_namespace", "affected_name") +
		` }} Also affected: {{ .Labels.affected_kind }} {{ with .Labels.affected_namespace }}{{ . }}/{{ end }}{{ .Labels.affected_name }}.{{ end }}` +
		" The exporter's status page has the evidence and the fix."
	return newRule(string(entry.Reason), "{{ $labels.severity }}", model.Duration(entry.For).String(), expr, entry.Summary, description)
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
