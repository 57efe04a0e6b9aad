package certificate

import (
	"fmt"
	"time"

	"github.com/blindspotexporter/blindspot-exporter/internal/finding"
	"github.com/blindspotexporter/blindspot-exporter/internal/pki"
	"github.com/blindspotexporter/blindspot-exporter/internal/text"
)

// checkServer verifies what a server presents against the bundle that its client holds.
func checkServer(it *item, now time.Time) []finding.Finding {
	if it.server == nil || it.server.chain == nil {
		return nil
	}
	_, fault := pki.VerifyServer(it.server.chain, it.bundle, it.server.target.ServerName, now)
	if fault == nil || fault.Cause != pki.StaleCA && fault.Cause != pki.UnknownIssuer {
		return nil
	}
	return []finding.Finding{{
		Reason: finding.CertificateUntrusted, Cause: fault.Cause, Severity: finding.Critical, Object: it.Object,
		Evidence: fmt.Sprintf("Its clients cannot verify the certificate that %s serves: %s.", it.server.target.Address, fault.Detail),
		Fix:      "If the CA was replaced by mistake, restore the old one. Otherwise put the CA that signs the server now into this bundle, or generate the file anew, and restart what uses it.",
	}}
}

// checkReadable reports what could not be parsed.
func checkReadable(it *item) []finding.Finding {
	if len(it.problems) == 0 {
		return nil
	}
	f := finding.Finding{
		Reason: finding.CertificateUnreadable, Cause: "malformed", Severity: finding.Warning, Object: it.Object,
		Evidence: "It cannot be read: " + text.List(it.problems) + ".", Fix: "Write it again from its source.",
	}
	if it.main() != nil {
		f.Cause = "bundle_partly_unreadable"
		f.Evidence = "Part of it cannot be read: " + text.List(it.problems) + ". Some clients skip that part silently, and others refuse the whole."
	}
	return []finding.Finding{f}
}
