package certificate

import (
	"fmt"

	"github.com/blindspotexporter/blindspot-exporter/internal/finding"
	"github.com/blindspotexporter/blindspot-exporter/internal/text"
)

// checkBlocks reads what parsing found. A damaged block is bad, and a repeated one is worth a note.
func checkBlocks(it *item) finding.Verdict {
	more := it.more()
	if len(more.problems) > 0 {
		v := finding.Verdict{
			Reason: finding.CertificateUnreadable, Cause: finding.CauseMalformed, Severity: finding.Warning,
			Evidence: fmt.Sprintf("%s cannot be read: %s.", it.Object, text.List(more.problems)),
			Fix:      finding.Say("Write it again from its source."),
		}
		if it.main() != nil {
			v.Cause = finding.CauseBundlePartlyUnreadable
			v.Evidence = "Part of " + v.Evidence + " Some clients skip that part silently, and others refuse the whole."
		}
		return v
	}
	if len(more.duplicates) == 0 {
		return finding.Verdict{}
	}
	return finding.Verdict{
		Reason: finding.CertificateChainBroken, Cause: finding.CauseDuplicate, Severity: finding.Info,
		Evidence: fmt.Sprintf("%s repeats a certificate: %s. Most clients do not mind.",
			it.Object, text.List(more.duplicates)),
		Fix: finding.Say("Remove the repeated block."),
	}
}

// checkKey reads the private key that is stored with a chain. It is bad unless it belongs to the first certificate.
func checkKey(it *item) finding.Verdict {
	cause := it.more().keyFault
	if cause == "" {
		return finding.Verdict{}
	}
	v := finding.Verdict{Reason: finding.CertificateKeyMismatch, Cause: cause, Severity: finding.Critical}
	const outcome = "so servers refuse to load the pair."
	if cause == finding.CauseChainOrder {
		v.Evidence = fmt.Sprintf("The private key belongs to %s, which is not the first certificate, %s", it.main(), outcome)
		v.Fix = finding.Say("Put that certificate first, followed by its issuers.")
	} else {
		v.Evidence = fmt.Sprintf("The private key does not belong to %s, %s", it.main(), outcome)
		v.Fix = finding.Say("Store the key that the certificate was issued for, or issue a certificate for this key.")
	}
	return v
}
