package pki

import (
	"bytes"
	"crypto/x509"
	"encoding/asn1"
	"errors"
	"fmt"
	"math/big"

	"github.com/pavlo-v-chernykh/keystore-go/v4"
	"software.sslmate.com/src/go-pkcs12"
)

// maxIterations is above what any tool writes. A crafted store could ask for hours of hashing.
const maxIterations = 1_000_000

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
	if new(hashingCost).add(data, 0) {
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
		contents.Certs = NewCerts(certs)
		return contents
	}
	contents.Locked = true
	return contents
}

// isCheap reports whether a PKCS#12 store asks for no more hashing than OpenSSL and keytool write by default.
func isCheap(data []byte) bool {
	const keytoolIterations = 10_000
	var cost hashingCost
	return !cost.add(data, 0) && cost.iterations.Cmp(big.NewInt(3*keytoolIterations)) <= 0
}

// hashingCost adds up the iteration counts in DER: the integers that follow a salt.
type hashingCost struct{ iterations big.Int }

// add reports whether the limit is passed. A store has up to three counts.
func (h *hashingCost) add(der []byte, depth int) (tooHigh bool) {
	const deepest = 24
	for afterSalt := false; len(der) > 0 && depth < deepest; {
		var value asn1.RawValue
		var err error
		if der, err = asn1.Unmarshal(der, &value); err != nil {
			return false
		}
		universal := value.Class == asn1.ClassUniversal
		octets := universal && value.Tag == asn1.TagOctetString
		if afterSalt && universal && value.Tag == asn1.TagInteger {
			if h.iterations.Add(&h.iterations, new(big.Int).SetBytes(value.Bytes)).Cmp(big.NewInt(3*maxIterations)) > 0 {
				return true
			}
		}
		if (value.IsCompound || octets && bytes.HasPrefix(value.Bytes, []byte{0x30})) && h.add(value.Bytes, depth+1) {
			return true
		}
		afterSalt = octets
	}
	return false
}
