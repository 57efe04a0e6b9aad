package pki

import (
	"bytes"
	"crypto"
	"crypto/sha256"
	"crypto/x509"
	"encoding/asn1"
	"fmt"
	"runtime"
	"slices"
	"strings"
	"sync"
	"time"
	"weak"

	"github.com/blindspotexporter/blindspot-exporter/internal/text"
)

// Contents is what a file or a key of an object holds. It never holds a private key.
type Contents struct {
	Certs []*Cert
	// Entries are a key store's chains, by alias.
	Entries map[string][]*Cert
	CRLs    []CRL
	// Keys identifies the public half of each private key.
	Keys []ID
	// Problems describes each part that could not be read, and Duplicates each that was repeated.
	Problems, Duplicates []string
	// Locked says that no password opened the key store.
	Locked bool
	// Recognised is true for any known format, even if it holds nothing of interest.
	Recognised bool
}

// CRL holds the dates of a revocation list.
type CRL struct {
	Issuer                 string
	ThisUpdate, NextUpdate time.Time
}

// Parser parses each CA once, however many objects hold it. The zero value is ready.
type Parser struct {
	cas sync.Map // digest to weak.Pointer[Cert]
}

// ParsePEM parses one bundle.
func ParsePEM(data []byte) Contents { return new(Parser).parsePEM(data) }

// Parse tells PEM, DER, PKCS#12 and JKS apart by content.
func (p *Parser) Parse(data []byte, passwords ...string) Contents {
	switch {
	case isJKS(data):
		return p.parseJKS(data)
	case isPKCS12(data):
		return p.parsePKCS12(data, passwords)
	}
	contents := Contents{Recognised: true}
	if certs, err := x509.ParseCertificates(data); err == nil && len(certs) > 0 {
		contents.Certs = NewCerts(certs)
		return contents
	} else if looksSigned(data) {
		if contents.addCRL(data) != nil {
			contents.Problems = []string{fmt.Sprintf("its DER: %v", err)}
		}
		return contents
	}
	return p.parsePEM(text.Decode(data))
}

// Recognise is Parse for data that may be anything. It leaves out a PKCS#12 store that is costly to try,
// and PEM that is quoted or indented within another file, whose blocks need not belong together.
func (p *Parser) Recognise(data []byte, passwords ...string) Contents {
	const begin, mostPasswords = "-----BEGIN ", 4
	switch {
	case isPKCS12(data):
		if !isCheap(data) {
			return Contents{}
		}
	case isJKS(data), looksSigned(data):
	case bytes.HasPrefix(bytes.TrimLeft(data, "\ufeff \t\r\n"), []byte(begin)), bytes.Contains(data, []byte("\n"+begin)):
	default:
		return Contents{}
	}
	return p.Parse(data, passwords[:min(len(passwords), mostPasswords)]...)
}

// looksSigned recognises the start of a DER certificate or CRL: a long sequence within a long sequence.
func looksSigned(data []byte) bool {
	const sequence, long = 0x30, 0x80
	if len(data) < 8 || data[0] != sequence || data[1] <= long || data[1] > long+3 {
		return false
	}
	return data[2+data[1]-long] == sequence
}

// parsePEM reads every block by itself, so that a damaged one is named and hides no other.
func (p *Parser) parsePEM(data []byte) Contents {
	var contents Contents
	seen := map[ID]bool{}
	for i, b := range splitPEM(data) {
		contents.Recognised = true
		before := len(contents.Certs)
		if err := p.add(&contents, b); err != nil {
			contents.Problems = append(contents.Problems, fmt.Sprintf("block %d (%s): %v", i+1, b.label, err))
		}
		if len(contents.Certs) == before {
			continue
		}
		cert := contents.Certs[before]
		if seen[cert.Fingerprint] {
			contents.Certs, contents.Duplicates = contents.Certs[:before], append(contents.Duplicates, fmt.Sprintf("block %d (%q)", i+1, cert.Subject))
		}
		seen[cert.Fingerprint] = true
	}
	contents.Certs = slices.Clip(contents.Certs)
	return contents
}

func (p *Parser) add(contents *Contents, b block) error {
	isKey := strings.HasSuffix(b.label, "PRIVATE KEY")
	if !isKey && !slices.Contains([]string{"CERTIFICATE", "X509 CERTIFICATE", "TRUSTED CERTIFICATE", "X509 CRL"}, b.label) {
		return nil
	}
	der, err := b.decode()
	switch {
	case isKey: // one that is encrypted or unknown only cannot be compared
		contents.addKey(der)
		return nil
	case err != nil:
		return err
	case b.label == "X509 CRL":
		return contents.addCRL(der)
	case b.label == "TRUSTED CERTIFICATE": // OpenSSL appends its trust settings
		var first asn1.RawValue
		if _, err := asn1.Unmarshal(der, &first); err == nil {
			der = first.FullBytes
		}
	}
	cert, err := p.cert(der)
	if err == nil {
		contents.Certs = append(contents.Certs, cert)
	}
	return err
}

func (p *Parser) cert(der []byte) (*Cert, error) {
	key := sha256.Sum256(der)
	stored, _ := p.cas.Load(key)
	if pointer, ok := stored.(weak.Pointer[Cert]); ok {
		if cert := pointer.Value(); cert != nil {
			return cert, nil
		}
	}
	parsed, err := x509.ParseCertificate(der)
	if err != nil {
		return nil, err
	}
	cert := NewCert(parsed)
	if cert.IsCA {
		pointer := weak.Make(cert)
		p.cas.Store(key, pointer)
		runtime.AddCleanup(cert, func(key [sha256.Size]byte) { p.cas.CompareAndDelete(key, pointer) }, key)
	}
	return cert, nil
}

func (c *Contents) addCRL(der []byte) error {
	list, err := x509.ParseRevocationList(der)
	if err == nil {
		c.CRLs = append(c.CRLs, CRL{Issuer: displayName(list.Issuer), ThisUpdate: list.ThisUpdate, NextUpdate: list.NextUpdate})
	}
	return err
}

func (c *Contents) addKey(der []byte) {
	var signer crypto.Signer
	if key, err := x509.ParsePKCS8PrivateKey(der); err == nil {
		signer, _ = key.(crypto.Signer)
	} else if key, err := x509.ParsePKCS1PrivateKey(der); err == nil {
		signer = key
	} else if key, err := x509.ParseECPrivateKey(der); err == nil {
		signer = key
	}
	if signer == nil {
		return
	}
	if public, err := x509.MarshalPKIXPublicKey(signer.Public()); err == nil {
		c.Keys = append(c.Keys, digest(public))
	}
}
