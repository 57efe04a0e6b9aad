package pki

import (
	"bytes"
	"crypto/x509/pkix"
	"encoding/asn1"
	"math/big"
	"time"
)

// negativeSerialRoot returns the names and dates of a root with a negative serial number, or nil for
// anything else. crypto/x509 does not parse one, but other libraries do, and public trust stores hold some.
func negativeSerialRoot(der []byte) *Cert {
	var certificate struct {
		Signed struct {
			Version           int `asn1:"optional,explicit,tag:0"`
			Serial            *big.Int
			Algorithm, Issuer asn1.RawValue
			Validity          struct{ NotBefore, NotAfter time.Time }
			Subject, Key      asn1.RawValue
		}
	}
	if _, err := asn1.Unmarshal(der, &certificate); err != nil {
		return nil
	}
	signed := certificate.Signed
	var parts pkix.RDNSequence
	_, err := asn1.Unmarshal(signed.Subject.FullBytes, &parts)
	if err != nil || signed.Serial.Sign() >= 0 || !bytes.Equal(signed.Issuer.FullBytes, signed.Subject.FullBytes) {
		return nil
	}
	var name pkix.Name
	name.FillFromRDNSequence(&parts)
	return &Cert{
		Subject: displayName(name), Issuer: displayName(name), IsCA: true, SelfIssued: true,
		NotBefore: signed.Validity.NotBefore, NotAfter: signed.Validity.NotAfter,
		Fingerprint: digest(der), Key: digest(signed.Key.FullBytes),
	}
}
