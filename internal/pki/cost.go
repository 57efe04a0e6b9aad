package pki

import (
	"bytes"
	"crypto/rsa"
	"crypto/x509"
	"encoding/asn1"
	"fmt"
	"math/big"
	"slices"
	"strings"
)

// Limits above what any tool writes. A crafted store or key could ask for hours of work.
const (
	maxIterations = 1_000_000
	maxRSABits    = 16384
	// maxKeyBytes is room for a private RSA key of that size.
	maxKeyBytes = 12 << 10
)

// Iterations returns how much hashing it may take to try some passwords on data. That is 0 unless it is PKCS#12.
func Iterations(data []byte, passwords int) int {
	const builtInPasswords = 2
	if !isPKCS12(data) {
		return 0
	}
	h := hashingOf(data)
	if h.largest > maxIterations { // it is refused untried
		return 0
	}
	return h.total + h.largest*(passwords+builtInPasswords)
}

// isCheap reports whether a PKCS#12 store asks for no more hashing than OpenSSL and keytool write by default.
func isCheap(data []byte) bool {
	const keytoolIterations, countsInAStore = 10_000, 3
	return hashingOf(data).total <= countsInAStore*keytoolIterations
}

// hashing is the iteration counts in DER: the integers that follow a salt.
type hashing struct{ largest, total int }

func hashingOf(der []byte) (h hashing) {
	const mostCounts = 4 // a store has three, and one more would be a second key
	if h.add(der, 0); h.total > mostCounts*maxIterations {
		h.largest = h.total
	}
	return h
}

func (h *hashing) add(der []byte, depth int) {
	const deepest = 24
	for afterSalt := false; len(der) > 0 && depth < deepest; {
		var value asn1.RawValue
		var err error
		if der, err = asn1.Unmarshal(der, &value); err != nil {
			return
		}
		universal := value.Class == asn1.ClassUniversal
		octets := universal && value.Tag == asn1.TagOctetString
		if afterSalt && universal && value.Tag == asn1.TagInteger {
			count := maxIterations + 1
			if n := new(big.Int).SetBytes(value.Bytes); n.Cmp(big.NewInt(maxIterations)) <= 0 {
				count = int(n.Int64())
			}
			h.largest, h.total = max(h.largest, count), h.total+count
		}
		if value.IsCompound || octets && bytes.HasPrefix(value.Bytes, []byte{0x30}) {
			h.add(value.Bytes, depth+1)
		}
		afterSalt = octets
	}
}

// checkKeySize refuses a certificate with which one signature would take minutes to verify.
func checkKeySize(c *x509.Certificate) error {
	if key, ok := c.PublicKey.(*rsa.PublicKey); ok && key.N.BitLen() > maxRSABits {
		return fmt.Errorf("its RSA key has more than %d bits, which no TLS library accepts", maxRSABits)
	}
	return nil
}

func (b block) isHugeKey() bool {
	return len(b.Bytes) > maxKeyBytes && strings.HasSuffix(b.Type, "PRIVATE KEY")
}

func hasHugeKey(data []byte) bool {
	return len(data) > maxKeyBytes && slices.ContainsFunc(readBlocks(data), block.isHugeKey)
}
