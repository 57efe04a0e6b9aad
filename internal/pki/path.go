package pki

import (
	"crypto/x509"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/blindspotexporter/blindspot-exporter/internal/finding"
	"github.com/blindspotexporter/blindspot-exporter/internal/text"
)

// Path is a chain of signatures, leaf first.
type Path []*Cert

// End returns the certificate on the path that ends first.
func (p Path) End() *Cert {
	return slices.MinFunc(p, func(a, b *Cert) int { return a.NotAfter.Compare(b.NotAfter) })
}

// Top returns the last certificate.
func (p Path) Top() *Cert { return p[len(p)-1] }

// maxSignatureChecks bounds the work on a bundle of cross-signed or look-alike CAs.
const maxSignatureChecks = 100

// BestPath links chain[0] to one of the anchors, through the rest of the chain.
// Dates do not matter to the links; of several paths, the longest-lived wins. If
// no path reaches an anchor, it returns the longest-lived partial one and false.
func BestPath(chain, anchors []*Cert) (Path, bool) {
	s := search{intermediates: chain[1:], anchors: anchors, budget: maxSignatureChecks}
	s.extend(Path{chain[0]})
	if s.anchored != nil {
		return s.anchored, true
	}
	return s.partial, false
}

type search struct {
	intermediates, anchors []*Cert
	budget                 int
	anchored, partial      Path
}

func (s *search) extend(path Path) {
	top := path.Top()
	if slices.ContainsFunc(s.anchors, func(a *Cert) bool { return a.Fingerprint == top.Fingerprint }) {
		s.anchored = better(s.anchored, path)
		return
	}
	extended := false
	for _, candidates := range [][]*Cert{s.anchors, s.intermediates} {
		for _, issuer := range candidates {
			onPath := slices.ContainsFunc(path, func(c *Cert) bool { return c.Fingerprint == issuer.Fingerprint })
			if onPath || s.budget == 0 || !top.namesIssuer(issuer) {
				continue
			}
			s.budget--
			if top.SignedBy(issuer) {
				extended = true
				s.extend(append(slices.Clip(path), issuer))
			}
		}
	}
	if !extended {
		s.partial = better(s.partial, path)
	}
}

func better(best, other Path) Path {
	if best == nil || other.End().NotAfter.After(best.End().NotAfter) {
		return other
	}
	return best
}

// Causes of a failed verification.
const (
	// StaleCA means that the bundle has a CA of the issuer's name, with another key.
	StaleCA       = finding.CauseStaleCA
	UnknownIssuer = finding.CauseUnknownIssuer
	WeakSignature = finding.CauseWeakSignature
	Expired       = finding.CauseExpired
	NotYetValid   = finding.CauseNotYetValid
	WrongUsage    = finding.CauseWrongUsage
	NoSAN         = finding.CauseNoSAN
	SANMismatch   = finding.CauseSANMismatch
)

// Fault says why a client refuses a chain.
type Fault struct {
	Cause finding.Cause
	// Detail is a clause for the evidence.
	Detail string
}

// Untrusted explains why a partial path does not reach the anchors.
func Untrusted(partial Path, anchors []*Cert) Fault {
	top := partial.Top()
	issuer := fmt.Sprintf("%q", top.Issuer)
	if top.SelfIssued {
		issuer = top.String()
	} else if top.parsed != nil && len(top.parsed.AuthorityKeyId) > 0 {
		issuer += fmt.Sprintf(" (key identifier %.8x)", top.parsed.AuthorityKeyId)
	}
	// Go reports a SHA-1 signature as an unknown authority, so look for it first.
	if top.parsed != nil && !top.SelfIssued {
		switch algorithm := top.parsed.SignatureAlgorithm; algorithm { //nolint:exhaustive // only the refused ones
		case x509.MD5WithRSA, x509.SHA1WithRSA, x509.ECDSAWithSHA1, x509.DSAWithSHA1:
			return Fault{WeakSignature, fmt.Sprintf("%q is signed with %s, which Go clients refuse", top.Subject, algorithm)}
		}
	}
	var held []string
	for _, anchor := range anchors {
		if top.namesIssuer(anchor) {
			held := anchor.String()
			if !top.SelfIssued && len(anchor.parsed.SubjectKeyId) > 0 { // so that like is compared with like
				held = fmt.Sprintf("%q (key identifier %.8x)", anchor.Subject, anchor.parsed.SubjectKeyId)
			}
			return Fault{StaleCA, fmt.Sprintf("it is issued by %s, and the bundle holds %s: same name, different key", issuer, held)}
		}
		held = append(held, anchor.String())
	}
	if len(held) == 0 {
		return Fault{UnknownIssuer, fmt.Sprintf("it is issued by %s, which is not a public CA", issuer)}
	}
	return Fault{UnknownIssuer, fmt.Sprintf("it is issued by %s, and the bundle holds only %s", issuer, text.List(held))}
}

// VerifyServer verifies a served chain as a Go client would. Without anchors it
// uses the system's roots; without a host it skips the name. The path is the
// best that was found, also when there is a fault.
func VerifyServer(chain, anchors []*Cert, host string, now time.Time) (Path, *Fault) {
	options := x509.VerifyOptions{Roots: Roots(anchors), Intermediates: pool(chain[1:]), CurrentTime: now}
	leaf := chain[0]
	verified, err := leaf.parsed.Verify(options)
	if err != nil {
		return diagnose(chain, anchors, now, err)
	}
	var path Path
	for _, candidate := range verified {
		path = better(path, NewCerts(candidate))
	}
	switch {
	case host == "" || leaf.Covers(host):
		return path, nil
	case len(leaf.Names) == 0:
		return path, &Fault{NoSAN, fmt.Sprintf("it must be valid for %s, but has only the Common Name %q, which clients ignore", host, leaf.Subject)}
	}
	return path, &Fault{SANMismatch, fmt.Sprintf("it must be valid for %s, but is valid for %s", host, text.List(leaf.Names))}
}

func diagnose(chain, anchors []*Cert, now time.Time, err error) (Path, *Fault) {
	path, anchored := BestPath(chain, anchors)
	invalid, _ := errors.AsType[x509.CertificateInvalidError](err)
	outOfDate := invalid.Cert != nil && invalid.Reason == x509.Expired
	if !anchored && (len(anchors) > 0 || !outOfDate) {
		return path, new(Untrusted(path, anchors))
	}
	for _, c := range path {
		switch {
		case now.After(c.NotAfter):
			return path, &Fault{Expired, fmt.Sprintf("%s expired on %s", c, text.Time(c.NotAfter))}
		case now.Before(c.NotBefore):
			return path, &Fault{NotYetValid, fmt.Sprintf("%s is not valid until %s", c, text.Time(c.NotBefore))}
		}
	}
	return path, &Fault{WrongUsage, err.Error()}
}

// Roots returns the anchors as a pool, and nil, which means the system's roots, if there are none.
func Roots(anchors []*Cert) *x509.CertPool {
	if len(anchors) == 0 {
		return nil
	}
	return pool(anchors)
}

func pool(certs []*Cert) *x509.CertPool {
	p := x509.NewCertPool()
	for _, c := range certs {
		if c.parsed != nil {
			p.AddCert(c.parsed)
		}
	}
	return p
}
