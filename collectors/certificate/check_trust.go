package certificate

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/blindspotexporter/blindspot-exporter/internal/facts"
	"github.com/blindspotexporter/blindspot-exporter/internal/finding"
	"github.com/blindspotexporter/blindspot-exporter/internal/pki"
	"github.com/blindspotexporter/blindspot-exporter/internal/text"
)

// checkServer verifies what a server presents against the bundle that its client holds.
func checkServer(it *item, intermediates []*pki.Cert, now time.Time) []finding.Finding {
	s := it.more().server
	if s == nil || s.chain == nil || s.unverified {
		return nil
	}
	// From outside, another certificate may answer at this address than the one that pods get.
	if s.target.ServerName == inClusterName && !s.own && !s.chain[0].Covers(inClusterName) {
		return nil
	}
	path, fault := pki.VerifyServer(s.chain, it.bundle, s.target.ServerName, now)
	if fault == nil {
		return nil
	}
	same := finding.About("trust", s.target.Address, fault.Detail)
	f := finding.Finding{
		Reason: finding.CertificateUntrusted, Cause: fault.Cause, Severity: finding.Critical, Object: it.Object,
		Evidence: fmt.Sprintf("Its clients cannot verify the certificate that %s serves: %s.", s.target.Address, fault.Detail),
		Fix:      "Issue the server a new certificate, and make it load that.",
		Explains: []finding.Topic{same, finding.About("x509", s.target.Address)}, ExplainedBy: []finding.Topic{same},
	}
	switch fault.Cause {
	case pki.Expired, pki.NotYetValid:
		if s.own && fault.Cause == pki.Expired || s.own && now.Before(s.chain[0].NotBefore) {
			return nil // checkExpiry's
		}
		f.Reason, f.Cause = finding.CertificateExpired, "served"
		if fault.Cause == pki.NotYetValid {
			f.Reason = finding.CertificateNotYetValid
		}
		ending := string(path.End().Fingerprint)
		f.ExplainedBy = []finding.Topic{finding.About("dates held", ending), finding.About("dates", ending), same}
	case pki.NoSAN, pki.SANMismatch:
		f.Reason, f.Fix = finding.CertificateNameMismatch, fmt.Sprintf("Add %s to the names of the server's certificate, or have the client use one of those.", s.target.ServerName)
	case pki.StaleCA, pki.UnknownIssuer:
		f.Fix = "If the CA was replaced by mistake, restore the old one. Otherwise put the CA that signs the server now into this bundle, or generate it anew, and restart what uses it."
		blameIntermediate(&f, missingLink(s.chain, it.bundle, intermediates))
	}
	return []finding.Finding{f}
}

// blameIntermediate changes the finding if a CA known from elsewhere completes the chain.
func blameIntermediate(f *finding.Finding, missing *pki.Cert) {
	if missing != nil {
		f.Reason, f.Cause = finding.CertificateChainBroken, "missing_intermediate"
		f.Evidence += fmt.Sprintf(" The intermediate %s, found elsewhere, would complete the chain.", missing)
		f.Fix = "Append that intermediate to the certificate, after the leaf."
	}
}

// checkStoredCA verifies a certificate against the CA that is stored with it.
func checkStoredCA(it *item) []finding.Finding {
	s := it.more().stray
	switch {
	case s == nil:
		return checkAnchor(it)
	case s.public && s.missing == nil && it.Kind != fileKind:
		return nil // a public certificate, beside the CA of its clients
	}
	same := finding.About("left behind", s.top.Issuer, string(s.top.IssuerKeyName), string(it.bundle[0].Key))
	f := finding.Finding{
		Reason: finding.CertificateUntrusted, Cause: s.fault.Cause, Severity: finding.Warning, Object: it.Object,
		Evidence: fmt.Sprintf("The CA stored with it does not verify it: %s.", s.fault.Detail),
		Fix:      "Issue it again from the current CA, or store the CA that signed it.",
		Explains: []finding.Topic{same}, ExplainedBy: []finding.Topic{same},
	}
	if it.Kind == fileKind && s.fault.Cause != pki.WeakSignature {
		f.Cause = "issuer_drift"
	}
	blameIntermediate(&f, s.missing)
	return []finding.Finding{f}
}

// checkAnchor notes a bundle that Go accepts and OpenSSL does not.
func checkAnchor(it *item) []finding.Finding {
	if it.path == nil || it.Kind != secretKind || len(it.bundle) == 0 || slices.ContainsFunc(it.bundle, func(c *pki.Cert) bool { return c.SelfIssued }) {
		return nil
	}
	same := finding.About("anchor", string(it.path.Top().Fingerprint))
	return []finding.Finding{{
		Reason: finding.CertificateChainBroken, Cause: "anchor_not_root", Severity: finding.Info, Object: it.Object,
		Evidence: fmt.Sprintf("Its ca.crt holds the intermediate %s and no root. Go clients accept that; clients built on OpenSSL do not.", it.path.Top()),
		Fix:      fmt.Sprintf("Add the root %q to ca.crt.", it.path.Top().Issuer),
		Explains: []finding.Topic{same}, ExplainedBy: []finding.Topic{same},
	}}
}

// checkEvents reports the objects whose Events quote a trust error. They are listed
// under the finding that explains them, and are only information without one.
func checkEvents(events []facts.Event, now time.Time) (findings []finding.Finding) {
	const recent = 15 * time.Minute
	server, seen := regexp.MustCompile(`https://([^/"\\\s]+)`), map[facts.Ref]bool{}
	for _, event := range events {
		at := strings.LastIndex(event.Message, "x509: ")
		if at < 0 || now.Sub(event.Last) > recent || seen[event.About] || event.About.Kind == "" || strings.Contains(event.Message, "failed calling webhook") {
			continue
		}
		seen[event.About] = true
		quote, address := text.Shorten(event.Message[at:], 200), "a server"
		if matches := server.FindAllStringSubmatch(event.Message[:at], -1); matches != nil {
			address = matches[len(matches)-1][1]
		}
		same := finding.About("x509 event", address)
		f := finding.Finding{
			Reason: finding.CertificateUntrusted, Cause: "seen_in_events", Severity: finding.Info, Object: event.About.Object(""),
			Evidence: fmt.Sprintf("An Event of %s says, of %s: %s.", text.Time(event.Last), address, quote),
			Fix:      "Have that server checked against its client's CA, with --certificate.endpoint=HOST:PORT,ca=FILE.",
			Explains: []finding.Topic{same}, ExplainedBy: []finding.Topic{finding.About("x509", address), finding.About("x509", address+":443")},
		}
		if strings.Contains(quote, "unknown authority") {
			f.ExplainedBy = append(f.ExplainedBy, anyCAReplaced)
		}
		f.ExplainedBy = append(f.ExplainedBy, same)
		findings = append(findings, f)
	}
	return findings
}

const anyCAReplaced finding.Topic = "a CA was replaced"
