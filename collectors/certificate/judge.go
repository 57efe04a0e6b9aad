package certificate

import (
	"time"

	"github.com/blindspotexporter/blindspot-exporter/internal/facts"
	"github.com/blindspotexporter/blindspot-exporter/internal/finding"
)

func judge(o observation, config Config, now time.Time) (findings []finding.Finding) {
	stored := indexIdentities(o.items)
	add := func(it *item, found []finding.Finding) {
		for _, f := range found {
			if hook := it.more().hook; hook != "" && f.Reason != finding.CertificateStale {
				f.ExplainedBy = append(f.ExplainedBy, finding.HookCertificate(hook))
			}
			f.Labels = it.labels
			findings = append(findings, f)
		}
	}
	for _, it := range o.items {
		if !o.superseded[it] {
			add(it, checkContents(it))
			add(it, checkExpiry(it, o.renewBy(it), config.Thresholds, now))
			add(it, checkCRLs(it, config.Thresholds, now))
			add(it, checkStoredCA(it))
		}
	}
	for _, it := range o.servers {
		if !o.superseded[it] {
			add(it, checkServer(it, o.intermediates, now))
			add(it, checkStale(it, stored, config.ReloadGrace, now))
		}
	}
	for _, in := range o.ingresses {
		findings = append(findings, checkIngress(in, stored)...)
	}
	return append(findings, checkEvents(o.events, now)...)
}

// spareUnused makes a warning of what would page for a Secret that nothing is known to use.
// CAs are left alone: controllers read those through the API.
func spareUnused(findings []finding.Finding, used func(secret facts.Ref) bool) {
	for i := range findings {
		f := &findings[i]
		if f.Kind == secretKind && f.Severity == finding.Critical && !used(facts.Ref{Kind: f.Kind, Namespace: f.Namespace, Name: f.Name}) {
			f.Severity = finding.Warning
			f.Evidence += " No pod or Ingress refers to this Secret. If no Gateway or controller reads it either, delete it."
		}
	}
}
