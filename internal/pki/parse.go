package pki

import (
	"bytes"
	"cmp"
	"crypto"
	"crypto/x509"
	"encoding/asn1"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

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
	// Refused and Skipped are set by Load, and PairFault by WithKey.
	Refused   bool
	Skipped   []*Cert
	PairFault *Fault

	// loaded is what Go takes of Certs, and notForGo describes the parts that only other libraries read.
	loaded   []*Cert
	notForGo []string
	// keyFlaw says why a private key's block cannot be loaded.
	keyFlaw string
}

// CRL holds the dates of a revocation list.
type CRL struct {
	Issuer                 string
	ThisUpdate, NextUpdate time.Time
}

// Parser parses each CA once, however many objects hold it. The zero value is ready.
type Parser struct {
	once    sync.Once
	cas     *sync.Map // digest to weak.Pointer[Cert]
	bundles bundleCache
}

// Parse tells PEM, DER, PKCS#12 and JKS apart by content. It gets every date that it can,
// so Certs includes those of blocks that Problems names.
func (p *Parser) Parse(data []byte, passwords ...string) Contents {
	switch {
	case isJKS(data):
		return notPEM(p.parseJKS(data), "JKS")
	case isPKCS12(data):
		return notPEM(p.parsePKCS12(data, passwords), "PKCS#12")
	case looksSigned(data):
		return notPEM(p.parseDER(data), "DER")
	}
	return p.bundles.get(data, p.parsePEM)
}

func (p *Parser) parseDER(data []byte) Contents {
	contents := Contents{Recognised: true}
	if certs, err := x509.ParseCertificates(data); err == nil {
		p.add(&contents, certs)
	} else if contents.addCRL(data) != nil {
		contents.Problems = []string{fmt.Sprintf("its DER: %v", err)}
	}
	return contents
}

func notPEM(contents Contents, format string) Contents {
	contents.notForGo = []string{"it is " + format + ", not PEM"}
	return contents
}

// Recognise is Parse for data that may be anything. It leaves out a PKCS#12 store that is costly to try,
// and PEM that is quoted or indented within another file, whose blocks need not belong together.
func (p *Parser) Recognise(data []byte, passwords ...string) Contents {
	const mostPasswords = 4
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

// IsQuoted reports whether the PEM in a file stands within other text, as in a script or a manifest.
func IsQuoted(data []byte) bool {
	decoded := bytes.TrimSpace(text.Decode(data))
	isPEMAlone := bytes.HasPrefix(decoded, []byte(begin))
	return !isPEMAlone && slices.ContainsFunc(readBlocks(data), func(b block) bool { return b.flaw != "" })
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
	seen, loaded := map[ID]bool{}, map[ID]bool{}
	for i, b := range readBlocks(data) {
		contents.Recognised = true
		describe := func(why string) string { return fmt.Sprintf("block %d (%s): %s", i+1, b.Type, why) }
		cert, notForGo, err := p.readBlock(&contents, b)
		if err != nil {
			contents.Problems = append(contents.Problems, describe(err.Error()))
		} else if notForGo != "" {
			contents.notForGo = append(contents.notForGo, describe(notForGo))
		}
		if cert == nil {
			continue
		}
		if err == nil && notForGo == "" && !loaded[cert.Fingerprint] {
			contents.loaded, loaded[cert.Fingerprint] = append(contents.loaded, cert), true
		}
		if seen[cert.Fingerprint] {
			contents.Duplicates = append(contents.Duplicates, fmt.Sprintf("block %d (%q)", i+1, cert.Subject))
		} else {
			contents.Certs, seen[cert.Fingerprint] = append(contents.Certs, cert), true
		}
	}
	contents.Certs, contents.loaded = slices.Clip(contents.Certs), slices.Clip(contents.loaded)
	return contents
}

// readBlock adds a key or a CRL to contents, and returns a certificate: also with an error, if its dates can be had.
func (p *Parser) readBlock(contents *Contents, b block) (cert *Cert, notForGo string, err error) {
	switch b.Type {
	case "X509 CRL":
		err = contents.addCRL(b.Bytes)
	case certificateLabel, "X509 CERTIFICATE", "TRUSTED CERTIFICATE":
		cert, notForGo, err = p.readCertificate(b)
	default:
		if strings.HasSuffix(b.Type, "PRIVATE KEY") {
			contents.addKey(b)
		}
		return nil, "", nil
	}
	if b.flaw != "" {
		err = errors.New(b.flaw)
	}
	return cert, notForGo, err
}

func (p *Parser) readCertificate(b block) (cert *Cert, notForGo string, err error) {
	der := b.Bytes
	if b.Type != certificateLabel || len(b.Headers) > 0 {
		notForGo = "Go reads only blocks that are labelled CERTIFICATE and have no headers"
		var first asn1.RawValue
		if _, err := asn1.Unmarshal(der, &first); err == nil { // OpenSSL appends its trust settings
			der = first.FullBytes
		}
	}
	if cert, err = p.cert(der); cert != nil {
		return cert, notForGo, nil
	}
	if root := negativeSerialRoot(der); root != nil {
		return root, "Go refuses its negative serial number", nil
	}
	return nil, notForGo, err
}

func (c *Contents) addCRL(der []byte) error {
	list, err := x509.ParseRevocationList(der)
	if err == nil {
		c.CRLs = append(c.CRLs, CRL{Issuer: displayName(list.Issuer), ThisUpdate: list.ThisUpdate, NextUpdate: list.NextUpdate})
	}
	return err
}

func (c *Contents) addKey(b block) {
	var signer crypto.Signer
	der := b.Bytes
	c.keyFlaw = cmp.Or(c.keyFlaw, b.flaw)
	if b.isHugeKey() {
		c.keyFlaw = cmp.Or(c.keyFlaw, "it is larger than any TLS library accepts")
		return
	}
	if key, err := x509.ParsePKCS8PrivateKey(der); err == nil {
		signer, _ = key.(crypto.Signer)
	} else if key, err := x509.ParsePKCS1PrivateKey(der); err == nil {
		signer = key
	} else if key, err := x509.ParseECPrivateKey(der); err == nil {
		signer = key
	}
	if signer == nil {
		c.keyFlaw = cmp.Or(c.keyFlaw, "it is encrypted, damaged or of an unknown kind")
		return
	}
	if public, err := x509.MarshalPKIXPublicKey(signer.Public()); err == nil {
		c.Keys = append(c.Keys, digest(public))
	}
}
