package pki

import (
	"crypto/ed25519"
	"crypto/hmac"
	"crypto/pbkdf2"
	"crypto/sha256"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/asn1"
	"errors"

	"software.sslmate.com/src/go-pkcs12"
)

// The structures of RFC 7292 and RFC 9579, as far as decodeKeyless needs them.
type (
	pfx struct {
		Version int
		Safes   dataContent
		MAC     macData `asn1:"optional"`
	}
	dataContent struct {
		Type asn1.ObjectIdentifier
		Data []byte `asn1:"explicit,tag:0"`
	}
	keyBag struct {
		Type asn1.ObjectIdentifier
		Key  asn1.RawValue
	}
	macData struct {
		Digest struct {
			Algorithm pkix.AlgorithmIdentifier
			Sum       []byte
		}
		Salt       []byte
		Iterations int `asn1:"optional,default:1"`
	}
	pbkdf2Parameters struct {
		Salt               []byte
		Iterations, Length int
		Hash               pkix.AlgorithmIdentifier
	}
)

// decodeKeyless reads a PKCS#12 store of certificates alone, as `openssl pkcs12 -nokeys` writes it. The library
// opens only a store with a key or with Java's marks, so it is given a copy with a placeholder key.
// The password must have been checked on the original.
func decodeKeyless(data []byte, password string) ([]*x509.Certificate, error) {
	var store pfx
	var safes []asn1.RawValue
	_, storeErr := asn1.Unmarshal(data, &store)
	_, safesErr := asn1.Unmarshal(store.Safes.Data, &safes)
	key, keyErr := x509.MarshalPKCS8PrivateKey(ed25519.NewKeyFromSeed(make([]byte, ed25519.SeedSize)))
	bags, bagsErr := asn1.Marshal([]keyBag{{
		Type: rsadsi(1, 12, 10, 1, 1), Key: asn1.RawValue{Class: asn1.ClassContextSpecific, IsCompound: true, Bytes: key},
	}})
	safe, safeErr := asn1.Marshal(dataContent{Type: store.Safes.Type, Data: bags})
	err := errors.Join(storeErr, safesErr, keyErr, bagsErr, safeErr)
	if err != nil {
		return nil, err
	}
	if store.Safes.Data, err = asn1.Marshal(append(safes, asn1.RawValue{FullBytes: safe})); err != nil {
		return nil, err
	}
	if store.MAC, err = pbmac1(store.Safes.Data, password); err != nil {
		return nil, err
	}
	if data, err = asn1.Marshal(store); err != nil {
		return nil, err
	}
	_, first, rest, err := pkcs12.DecodeChain(data, password)
	if err != nil {
		return nil, err
	}
	return append([]*x509.Certificate{first}, rest...), nil
}

// pbmac1 returns a checksum that the library accepts. It protects nothing, since the copy never leaves memory.
func pbmac1(content []byte, password string) (macData, error) {
	hmacSHA256 := pkix.AlgorithmIdentifier{Algorithm: rsadsi(2, 9)}
	mac := macData{Salt: make([]byte, 16), Iterations: 1}
	key, keyErr := pbkdf2.Key(sha256.New, password, mac.Salt, mac.Iterations, sha256.Size)
	derivation, derivationErr := asn1.Marshal(pbkdf2Parameters{mac.Salt, mac.Iterations, sha256.Size, hmacSHA256})
	parameters, err := asn1.Marshal([]pkix.AlgorithmIdentifier{
		{Algorithm: rsadsi(1, 5, 12), Parameters: asn1.RawValue{FullBytes: derivation}}, hmacSHA256,
	})
	sum := hmac.New(sha256.New, key)
	sum.Write(content)
	mac.Digest.Sum = sum.Sum(nil)
	mac.Digest.Algorithm = pkix.AlgorithmIdentifier{Algorithm: rsadsi(1, 5, 14), Parameters: asn1.RawValue{FullBytes: parameters}}
	return mac, errors.Join(keyErr, derivationErr, err)
}

// rsadsi returns an object identifier under the arc of the PKCS standards' publisher.
func rsadsi(arcs ...int) asn1.ObjectIdentifier {
	return append(asn1.ObjectIdentifier{1, 2, 840, 113549}, arcs...)
}
