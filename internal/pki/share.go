package pki

import (
	"bytes"
	"crypto/sha256"
	"crypto/x509"
	"runtime"
	"sync"
	"weak"
)

// IsShared reports whether a Parser keeps one copy of the certificate, however many objects hold it.
// Roots of version 1 cannot say that they are CAs.
func (c *Cert) IsShared() bool { return c.Verifiable() && (c.IsCA || c.SelfIssued) }

// Size estimates the memory that the certificate takes.
func (c *Cert) Size() int {
	const factsBytes, nameBytes, parsedBytes = 300, 16, 1500
	size := factsBytes + len(c.Subject) + len(c.Issuer)
	for _, name := range c.Names {
		size += nameBytes + len(name)
	}
	if c.Verifiable() {
		size += parsedBytes + 3*len(c.parsed.Raw)
	}
	return size
}

// cert parses a certificate, unless it is a CA that something still holds.
func (p *Parser) cert(der []byte) (*Cert, error) {
	// The map is apart from the parser, which holds CAs: a cleanup that could reach its own CA would never run.
	p.once.Do(func() { p.cas = new(sync.Map) })
	cas, key := p.cas, sha256.Sum256(der)
	stored, _ := cas.Load(key)
	if pointer, ok := stored.(weak.Pointer[Cert]); ok {
		if cert := pointer.Value(); cert != nil {
			return cert, nil
		}
	}
	// Otherwise it would keep alive the whole object that it came from.
	parsed, err := x509.ParseCertificate(bytes.Clone(der))
	if err == nil {
		err = checkKeySize(parsed)
	}
	if err != nil {
		return nil, err
	}
	cert := NewCert(parsed)
	if cert.IsShared() {
		pointer := weak.Make(cert)
		cas.Store(key, pointer)
		runtime.AddCleanup(cert, func(key [sha256.Size]byte) { cas.CompareAndDelete(key, pointer) }, key)
	}
	return cert, nil
}

// add takes the certificates that a library has parsed.
func (p *Parser) add(contents *Contents, certs []*x509.Certificate) {
	for _, c := range certs {
		if cert, err := p.cert(c.Raw); err != nil {
			contents.Problems = append(contents.Problems, err.Error())
		} else {
			contents.Certs = append(contents.Certs, cert)
		}
	}
}
