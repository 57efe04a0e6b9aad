// Package pkitest makes certificates for tests.
package pkitest

import (
	"crypto"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"net"
	"strings"
	"time"
)

// Day and Year are for lifetimes.
const (
	Day  = 24 * time.Hour
	Year = 365 * Day
)

// Pair is a certificate and its key.
type Pair struct {
	*x509.Certificate
	Key crypto.Signer
}

// Option changes a certificate before it is signed.
type Option func(*Pair)

// Valid sets the dates, as offsets from now.
func Valid(from, until time.Duration) Option {
	return func(p *Pair) { p.NotBefore, p.NotAfter = time.Now().Add(from), time.Now().Add(until) }
}

// Names sets the DNS names and IP addresses.
func Names(names ...string) Option {
	return func(p *Pair) {
		p.DNSNames, p.IPAddresses = nil, nil
		for _, name := range names {
			if ip := net.ParseIP(name); ip != nil {
				p.IPAddresses = append(p.IPAddresses, ip)
			} else {
				p.DNSNames = append(p.DNSNames, name)
			}
		}
	}
}

// WithKey uses a key instead of making one.
func WithKey(key crypto.Signer) Option { return func(p *Pair) { p.Key = key } }

// AsCA makes a CA.
func AsCA(p *Pair) {
	p.IsCA, p.KeyUsage, p.DNSNames, p.IPAddresses = true, x509.KeyUsageCertSign|x509.KeyUsageCRLSign|x509.KeyUsageDigitalSignature, nil, nil
}

// NewCA returns a self-signed CA for ten years.
func NewCA(name string, options ...Option) *Pair {
	return (*Pair)(nil).Issue(name, append([]Option{AsCA, Valid(-time.Hour, 10*Year)}, options...)...)
}

// Issue signs a certificate for the name, for one year. A nil issuer makes it self-signed.
func (p *Pair) Issue(name string, options ...Option) *Pair { return issue(p, name, options) }

func issue(issuer *Pair, name string, options []Option) *Pair {
	p := &Pair{Certificate: &x509.Certificate{Subject: pkix.Name{CommonName: name}, BasicConstraintsValid: true, KeyUsage: x509.KeyUsageDigitalSignature}}
	for _, option := range append([]Option{Names(name), Valid(-time.Hour, Year)}, options...) {
		option(p)
	}
	if p.Key == nil {
		p.Key = must(ecdsa.GenerateKey(elliptic.P256(), rand.Reader))
	}
	if issuer == nil {
		issuer = p
	}
	p.Certificate = must(x509.ParseCertificate(must(x509.CreateCertificate(rand.Reader, p.Certificate, issuer.Certificate, p.Key.Public(), issuer.Key))))
	return p
}

// Request returns a signing request for a subject and its names, as PEM.
func Request(subject string, names ...string) []byte {
	p := NewCA(subject, Names(names...))
	template := &x509.CertificateRequest{Subject: p.Subject, DNSNames: p.DNSNames, IPAddresses: p.IPAddresses}
	if strings.HasPrefix(subject, "system:node:") {
		template.Subject.Organization = []string{"system:nodes"}
	}
	der := must(x509.CreateCertificateRequest(rand.Reader, template, p.Key))
	return pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE REQUEST", Bytes: der})
}

// PEM encodes certificates.
func PEM(pairs ...*Pair) (encoded []byte) {
	for _, p := range pairs {
		encoded = append(encoded, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: p.Raw})...)
	}
	return encoded
}

// KeyPEM encodes the private key.
func (p *Pair) KeyPEM() []byte {
	return pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: must(x509.MarshalPKCS8PrivateKey(p.Key))})
}

// TLS returns the pair, followed by a chain, for a server.
func (p *Pair) TLS(chain ...*Pair) *tls.Certificate {
	certificate := &tls.Certificate{Certificate: [][]byte{p.Raw}, PrivateKey: p.Key}
	for _, link := range chain {
		certificate.Certificate = append(certificate.Certificate, link.Raw)
	}
	return certificate
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}
