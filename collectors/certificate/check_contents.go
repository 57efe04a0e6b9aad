package certificate

import (
	"fmt"

	"github.com/blindspotexporter/blindspot-exporter/internal/finding"
	"github.com/blindspotexporter/blindspot-exporter/internal/text"
)

// checkContents reports what parsing found: damaged or repeated blocks, and a key that does not fit.
func checkContents(it *item) (findings []finding.Finding) {
	add := func(reason finding.Reason, cause string, severity finding.Severity, evidence, fix string) {
		findings = append(findings, finding.Finding{Reason: reason, Cause: cause, Severity: severity, Object: it.Object, Evidence: evidence, Fix: fix})
	}
	const rewrite = "Write it again from its source."
	switch more := it.more(); {
	case len(more.problems) > 0 && it.main() != nil:
		add(finding.CertificateUnreadable, "bundle_partly_unreadable", finding.Warning,
			"Part of it cannot be read: "+text.List(more.problems)+". Some clients skip that part silently, and others refuse the whole.", rewrite)
	case len(more.problems) > 0:
		add(finding.CertificateUnreadable, "malformed", finding.Warning, "It cannot be read: "+text.List(more.problems)+".", rewrite)
	case len(more.duplicates) > 0:
		add(finding.CertificateChainBroken, "duplicate", finding.Info, "It repeats a certificate: "+text.List(more.duplicates)+". Most clients do not mind.", "Remove the repeated block.")
	}
	switch cause := it.more().keyFault; cause {
	case "chain_order":
		add(finding.CertificateKeyMismatch, cause, finding.Critical, fmt.Sprintf("The private key belongs to %s, which is not the first certificate, so servers refuse to load the pair.", it.main()),
			"Put that certificate first, followed by its issuers.")
	case "key_mismatch":
		add(finding.CertificateKeyMismatch, cause, finding.Critical, fmt.Sprintf("The private key does not belong to %s, so servers refuse to load the pair.", it.main()),
			"Store the key that the certificate was issued for, or issue a certificate for this key.")
	}
	return findings
}
