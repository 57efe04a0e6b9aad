package certificate

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/blindspotexporter/blindspot-exporter/internal/facts"
	"github.com/blindspotexporter/blindspot-exporter/internal/finding"
	"github.com/blindspotexporter/blindspot-exporter/internal/text"
)

// identities holds each stored identity under its object, and under its kind and namespace alone.
type identities map[finding.Object][]*item

func indexIdentities(items []*item) identities {
	index := identities{}
	for _, it := range items {
		if it.path != nil && (it.Kind == secretKind || it.Kind == fileKind) {
			for _, name := range []string{it.Name, ""} {
				key := finding.Object{Kind: it.Kind, Namespace: it.Namespace, Name: name}
				index[key] = append(index[key], it)
			}
		}
	}
	return index
}

// checkStale reports a server that has not loaded its new certificate within the grace.
func checkStale(it *item, stored identities, grace time.Duration, now time.Time) []finding.Finding {
	s := it.server
	if !it.live || s.stored.Kind == "" {
		return nil
	}
	serving, candidates := it.main(), stored[s.stored]
	if slices.ContainsFunc(candidates, func(c *item) bool { return c.main().Fingerprint == serving.Fingerprint }) {
		return nil
	}
	for _, candidate := range candidates {
		fresh := candidate.main()
		// A Secret that was only guessed must be for this name, and no older than what is served.
		guessedWrong := s.stored.Name == "" && (!fresh.Covers(s.target.ServerName) || fresh.NotBefore.Before(serving.NotBefore))
		if guessedWrong || now.Sub(candidate.written) < grace {
			continue
		}
		same := finding.About("stale", candidate.String())
		return []finding.Finding{{
			Reason: finding.CertificateStale, Cause: "served_differs_from_stored", Severity: finding.Warning, Object: it.Object,
			Evidence: fmt.Sprintf("%s serves a certificate that ends on %s, but %s has held another, ending on %s, for %s.",
				s.target.Address, text.Time(serving.NotAfter), candidate.Object, text.Time(fresh.NotAfter), text.Duration(now.Sub(candidate.written))),
			Fix:      "The server reads its certificate only at start. Restart it now, and after each renewal.",
			Explains: []finding.Topic{same, finding.About("dates held", string(serving.Fingerprint))}, ExplainedBy: []finding.Topic{same},
		}}
	}
	return nil
}

// ingress is the hosts that an Ingress serves with each Secret.
type ingress struct {
	facts.Ref
	hosts map[string][]string
}

// checkIngress reports hosts that their Secret's certificate does not cover.
func checkIngress(in ingress, stored identities) (findings []finding.Finding) {
	for secret, hosts := range in.hosts {
		held := stored[finding.Object{Kind: secretKind, Namespace: in.Namespace, Name: secret}]
		i := slices.IndexFunc(held, func(it *item) bool { return it.Item == "tls.crt" })
		if i < 0 {
			continue
		}
		cert := held[i].main()
		if uncovered := slices.DeleteFunc(slices.Clone(hosts), cert.Covers); len(uncovered) > 0 {
			findings = append(findings, finding.Finding{
				Reason: finding.CertificateNameMismatch, Cause: "ingress_host", Severity: finding.Warning, Object: in.Object(secret),
				Evidence: fmt.Sprintf("It serves %s with Secret %s, whose certificate is valid for %s.", text.List(uncovered), secret, cmp.Or(text.List(cert.Names), "no name")),
				Fix:      "Issue the certificate for these hosts too, or name the Secret that covers them.",
			})
		}
	}
	return findings
}
