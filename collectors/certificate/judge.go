package certificate

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"github.com/blindspotexporter/blindspot-exporter/internal/finding"
	"github.com/blindspotexporter/blindspot-exporter/internal/pki"
	"github.com/blindspotexporter/blindspot-exporter/internal/source/kube"
)

// observation is everything that one round judges.
type observation struct {
	// items holds each place once, and of identical bundles only one.
	items []*item
	// servers holds every item with a server, a hook's endpoints one by one.
	servers    []*item
	superseded map[*item]bool
	ingresses  []ingress
	renewals   map[kube.Ref]renewal
	events     []kube.Event
}

// renewal is cert-manager's plan for the certificate that ends at notAfter.
type renewal struct {
	secret       kube.Ref
	at, notAfter time.Time
}

func judge(o observation, config Config, now time.Time) (findings []finding.Finding) {
	intermediates, stored := knownIntermediates(o.items), indexIdentities(o.items)
	add := func(it *item, found []finding.Finding) {
		for _, f := range found {
			if hook := it.more().hook; hook != "" && f.Reason != finding.CertificateStale {
				f.ExplainedBy = append(f.ExplainedBy, finding.About("webhook certificate", hook))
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
			add(it, checkStoredCA(it, intermediates, now))
		}
	}
	for _, it := range o.servers {
		if !o.superseded[it] {
			add(it, checkServer(it, intermediates, now))
			add(it, checkStale(it, stored, config.ReloadGrace, now))
		}
	}
	for _, in := range o.ingresses {
		findings = append(findings, checkIngress(in, stored)...)
	}
	return append(findings, checkEvents(o.events, now)...)
}

func (o observation) renewBy(it *item) time.Time {
	plan, ok := o.renewals[kube.Ref{Kind: it.Kind, Namespace: it.Namespace, Name: it.Name}]
	if ok && it.path != nil && (plan.notAfter.IsZero() || plan.notAfter.Equal(it.main().NotAfter)) {
		return plan.at
	}
	return it.renewBy
}

func knownIntermediates(items []*item) (intermediates []*pki.Cert) {
	seen := map[pki.ID]bool{}
	for _, it := range items {
		for _, certs := range [][]*pki.Cert{it.path, it.bundle} {
			for _, c := range certs {
				if c.IsCA && !c.SelfIssued && !seen[c.Fingerprint] {
					seen[c.Fingerprint], intermediates = true, append(intermediates, c)
				}
			}
		}
	}
	return intermediates
}

// distinct keeps one of each set of identical bundles in the cluster, and counts its copies.
// It prefers the copy that is least likely to be deleted, so that its series last.
func distinct(items []*item) (kept []*item, copies map[*item]int) {
	rank := func(it *item) int {
		return slices.Index([]bool{it.Name == "kube-root-ca.crt" && it.Namespace == "kube-system", it.Name == "kube-root-ca.crt", it.Namespace == "", !it.companion, true}, true)
	}
	type group struct {
		best *item
		size int
	}
	groups := map[string]*group{}
	for _, it := range items {
		more := it.more()
		if it.path != nil || it.Kind == fileKind || len(it.bundle) == 0 || it.revision || len(more.crls) > 0 {
			kept = append(kept, it)
			continue
		}
		key := string(it.bundle[0].Fingerprint)
		for _, c := range it.bundle[1:] {
			key += string(c.Fingerprint)
		}
		key += strings.Join(more.problems, "") + strings.Join(more.duplicates, "")
		g := groups[key]
		if g == nil {
			g = &group{best: it}
			groups[key] = g
		}
		if g.size++; cmp.Or(cmp.Compare(rank(it), rank(g.best)), it.Compare(g.best.Object)) < 0 {
			g.best = it
		}
	}
	copies = map[*item]int{}
	for _, g := range groups {
		kept, copies[g.best] = append(kept, g.best), g.size
	}
	return kept, copies
}

// spareUnused makes a warning of what would page for a Secret that nothing is known to use.
// CAs are left alone: controllers read those through the API.
func spareUnused(findings []finding.Finding, used func(secret kube.Ref) bool) {
	for i := range findings {
		f := &findings[i]
		if f.Kind == secretKind && f.Severity == finding.Critical && !used(kube.Ref{Kind: f.Kind, Namespace: f.Namespace, Name: f.Name}) {
			f.Severity = finding.Warning
			f.Evidence += " No pod or Ingress refers to this Secret. If no Gateway or controller reads it either, delete it."
		}
	}
}
