package pki

import (
	"bytes"
	"crypto/x509"
	"errors"
	"fmt"

	"github.com/pavlo-v-chernykh/keystore-go/v4"
	"software.sslmate.com/src/go-pkcs12"
)

func isJKS(data []byte) bool { return bytes.HasPrefix(data, []byte("\xfe\xed\xfe\xed")) }

// isPKCS12 looks for a sequence that starts with version 3.
func isPKCS12(data []byte) bool {
	return len(data) > 8 && data[0] == 0x30 && data[1] >= 0x80 && bytes.Contains(data[2:9], []byte("\x02\x01\x03\x30"))
}

// parseJKS needs no password: that protects only the keys and the checksum.
func (p *Parser) parseJKS(data []byte) Contents {
	contents := Contents{Recognised: true, Entries: map[string][]*Cert{}}
	store := keystore.New(keystore.WithOrderedAliases(), keystore.WithCaseExactAliases())
	if err := store.Load(bytes.NewReader(data), nil); err != nil && err.Error() != "got invalid digest" {
		contents.Problems = append(contents.Problems, fmt.Sprintf("its JKS: %v", err))
	}
	for _, alias := range store.Aliases() {
		chain, _ := store.GetPrivateKeyEntryCertificateChain(alias)
		trusted, err := store.GetTrustedCertificateEntry(alias)
		isTrusted := err == nil
		if isTrusted {
			chain = []keystore.Certificate{trusted.Certificate}
		}
		for _, stored := range chain {
			switch cert, err := p.cert(stored.Content); {
			case err != nil:
				contents.Problems = append(contents.Problems, fmt.Sprintf("entry %q: %v", alias, err))
			case isTrusted:
				contents.Certs = append(contents.Certs, cert)
			default:
				contents.Entries[alias] = append(contents.Entries[alias], cert)
			}
		}
	}
	return contents
}

func (p *Parser) parsePKCS12(data []byte, passwords []string) Contents {
	contents := Contents{Recognised: true}
	if hashingOf(data).largest > maxIterations {
		contents.Problems = []string{fmt.Sprintf("its PKCS#12 asks for more than %d iterations", maxIterations)}
		return contents
	}
	for _, password := range append([]string{"", pkcs12.DefaultPassword}, passwords...) {
		_, leaf, certs, err := pkcs12.DecodeChain(data, password)
		if errors.Is(err, pkcs12.ErrIncorrectPassword) {
			continue
		} else if err == nil {
			certs = append([]*x509.Certificate{leaf}, certs...)
		} else if certs, err = pkcs12.DecodeTrustStore(data, password); err != nil {
			certs, _ = decodeKeyless(data, password)
		}
		if len(certs) == 0 { // it may well be valid, with several keys or in BER, so this is no fault
			break
		}
		p.add(&contents, certs)
		return contents
	}
	contents.Locked = true
	return contents
}
