package pki

import (
	"crypto/x509"
	"errors"
	"fmt"
	"net"
	"slices"
	"time"

	"github.com/blindspotexporter/blindspot-exporter/internal/finding"
	"github.com/blindspotexporter/blindspot-exporter/internal/text"
)

// Causes for which a chain or a pair is refused.
const (
	// StaleCA means that the bundle has a CA of the issuer's name, with another key.
	StaleCA       = finding.CauseStaleCA
	UnknownIssuer = finding.CauseUnknownIssuer
	WeakSignature = finding.CauseWeakSignature
	Expired       = finding.CauseExpired
	NotYetValid   = finding.CauseNotYetValid
	WrongUsage    = finding.CauseWrongUsage
	// ChainInvalid means that the signatures hold, and a rule does not: a path length, a name constraint, the right to sign.
	ChainInvalid = finding.CauseChainInvalid
	NoSAN        = finding.CauseNoSAN
	SANMismatch  = finding.CauseSANMismatch

	KeyMismatch = finding.CauseKeyMismatch
	ChainOrder  = finding.CauseChainOrder
	NotLoadable = finding.CauseNotLoadable
)

// Fault says why a chain or a pair is refused.
type Fault struct {
	Cause finding.Cause
	// Detail is a clause for the evidence.
	Detail string
}

// VerifyServer verifies a served chain as a Go client would. Without anchors it
// uses the system's roots; without a host it skips the name. The path is the
// best that was found, also when there is a fault.
func VerifyServer(chain, anchors []*Cert, host string, now time.Time) (Path, *Fault) {
	path, err := verify(chain, anchors, now, x509.ExtKeyUsageServerAuth)
	if err != nil {
		return diagnose(chain, anchors, now, err)
	}
	leaf := chain[0]
	switch {
	case host == "" || leaf.Covers(host):
		return path, nil
	case len(leaf.Names) == 0:
		return path, &Fault{NoSAN, fmt.Sprintf(
			"it must be valid for %s, but has only the Common Name %q, which clients ignore", host, leaf.Subject)}
	}
	detail := fmt.Sprintf("it must be valid for %s, but is valid for %s", host, text.List(leaf.Names))
	if miss := leaf.NearMiss(host); miss != "" {
		detail += "; " + miss
	}
	return path, &Fault{SANMismatch, detail}
}

// VerifyStored verifies a chain for any use, at a time when its dates hold: those are for the caller
// to judge, on the path. Without anchors, it verifies the chain as far up as that goes.
func VerifyStored(chain, anchors []*Cert) (Path, *Fault) {
	leaf := chain[0]
	if !leaf.Verifiable() {
		return Path{leaf}, nil
	}
	if len(anchors) > 0 {
		// Most chains outlast their leaf, so that no other path could be better.
		if path, err := verify(chain, anchors, leaf.NotBefore, x509.ExtKeyUsageAny); err == nil && path.End() == leaf {
			return path, nil
		}
	}
	path, anchored := BestPath(chain, anchors)
	if !anchored && len(anchors) > 0 {
		return path, new(untrusted(path, chain, anchors))
	}
	if !anchored {
		anchors = []*Cert{path.Top()}
	}
	at := path.Start().NotBefore
	// A root's earlier edition verifies whatever the root signs.
	renewedRoot := leaf.IsCA && leaf.Key == path.Top().Key
	if len(path) == 1 && !anchored || renewedRoot || at.After(path.End().NotAfter) {
		return path, nil
	}
	verified, err := verify(chain, anchors, at, x509.ExtKeyUsageAny)
	if err != nil {
		return path, &Fault{ChainInvalid, err.Error()}
	}
	return verified, nil
}

// verify asks crypto/x509, and returns the longest-lived of its paths.
func verify(chain, anchors []*Cert, at time.Time, usage x509.ExtKeyUsage) (best Path, err error) {
	options := x509.VerifyOptions{Intermediates: pool(chain[1:]), CurrentTime: at, KeyUsages: []x509.ExtKeyUsage{usage}}
	if len(anchors) > 0 {
		anchors = namedBy(chain, anchors)
		options.Roots = pool(anchors)
	}
	verified, err := chain[0].parsed.Verify(options)
	known := slices.Concat(chain, anchors)
	for _, links := range verified {
		path := make(Path, len(links))
		for i, link := range links {
			// CAs are shared between thousands of chains, so they are not made again.
			if k := slices.IndexFunc(known, func(c *Cert) bool { return link.Equal(c.parsed) }); k >= 0 {
				path[i] = known[k]
			} else {
				path[i] = NewCert(link)
			}
		}
		best = better(best, path)
	}
	return best, err
}

// namedBy returns the anchors that crypto/x509 would look at. Making a pool of all the others costs more than verifying.
func namedBy(chain, anchors []*Cert) (named []*Cert) {
	for _, anchor := range anchors {
		if anchor.Fingerprint == chain[0].Fingerprint || slices.ContainsFunc(chain, func(c *Cert) bool { return c.namesIssuer(anchor) }) {
			named = append(named, anchor)
		}
	}
	return named
}

// diagnose explains an error of crypto/x509.
func diagnose(chain, anchors []*Cert, now time.Time, err error) (Path, *Fault) {
	path, anchored := BestPath(chain, anchors)
	invalid, isInvalid := errors.AsType[x509.CertificateInvalidError](err)
	if !anchored && (len(anchors) > 0 || !isInvalid) {
		return path, new(untrusted(path, chain, anchors))
	}
	for _, c := range path {
		switch {
		case now.After(c.NotAfter):
			return path, &Fault{Expired, fmt.Sprintf("%s expired on %s", c, text.Time(c.NotAfter))}
		case now.Before(c.NotBefore):
			return path, &Fault{NotYetValid, fmt.Sprintf("%s is not valid until %s", c, text.Time(c.NotBefore))}
		}
	}
	if isInvalid && invalid.Reason == x509.IncompatibleUsage {
		return path, &Fault{WrongUsage, "it, or a CA on its chain, lacks the extended key usage serverAuth (" + err.Error() + ")"}
	}
	return path, &Fault{ChainInvalid, err.Error()}
}

// untrusted explains why a partial path of the chain does not reach the anchors.
func untrusted(partial Path, chain, anchors []*Cert) Fault {
	top := partial.Top()
	// Go reports a SHA-1 signature, and a signer that is no CA, as an unknown authority. So look for those first.
	if !top.SelfIssued {
		switch algorithm := top.parsed.SignatureAlgorithm; algorithm { //nolint:exhaustive // only the refused ones
		case x509.MD5WithRSA, x509.SHA1WithRSA, x509.ECDSAWithSHA1, x509.DSAWithSHA1:
			return Fault{WeakSignature, fmt.Sprintf("%q is signed with %s, which Go clients refuse", top.Subject, algorithm)}
		}
	}
	if signer := forbiddenSigner(top, slices.Concat(anchors, chain)); signer != nil {
		return Fault{ChainInvalid, fmt.Sprintf("%q is signed by %s, which is no CA or may not sign certificates", top.Subject, signer)}
	}
	issuer := fmt.Sprintf("%q", top.Issuer)
	if top.SelfIssued {
		issuer = top.String()
	} else if len(top.parsed.AuthorityKeyId) > 0 {
		issuer += fmt.Sprintf(" (key identifier %.8x)", top.parsed.AuthorityKeyId)
	}
	var held []string
	for _, anchor := range anchors {
		if top.namesIssuer(anchor) && anchor.Key != top.Key {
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

// forbiddenSigner returns the candidate whose key signed c without the right to, or nil.
func forbiddenSigner(c *Cert, candidates []*Cert) *Cert {
	named := slices.DeleteFunc(candidates, func(other *Cert) bool { return c.SelfIssued || !c.namesIssuer(other) })
	for _, signer := range named[:min(len(named), maxSignatureChecks)] {
		err := signer.parsed.CheckSignature(c.parsed.SignatureAlgorithm, c.parsed.RawTBSCertificate, c.parsed.Signature)
		if err == nil && !c.SignedBy(signer) {
			return signer
		}
	}
	return nil
}

// Reaches reports whether a chain's signatures lead to one of the CAs.
func Reaches(chain, cas []*Cert) bool {
	if len(cas) == 0 {
		return false
	}
	_, anchored := BestPath(chain, cas)
	return anchored
}

// NameFor words the subject alternative name that a certificate needs for a host.
func NameFor(host string) string {
	if net.ParseIP(host) != nil {
		return "IP address " + host
	}
	return "DNS name " + host
}

func pool(certs []*Cert) *x509.CertPool {
	p := x509.NewCertPool()
	for _, c := range certs {
		if c.Verifiable() {
			p.AddCert(c.parsed)
		}
	}
	return p
}
