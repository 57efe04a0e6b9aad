package pki

import (
	"bytes"
	"crypto/tls"
	"crypto/x509"
	"os"
	"slices"
	"strings"
	"testing"

	"software.sslmate.com/src/go-pkcs12"

	"github.com/blindspotexporter/blindspot-exporter/internal/pki/pkitest"
)

func TestCAsAreParsedOnce(t *testing.T) {
	var parser Parser
	ca := pkitest.NewCA("ca")
	if a, b := parser.Parse(pkitest.PEM(ca)), parser.Parse(pkitest.PEM(ca.Issue("leaf"), ca)); a.Certs[0] != b.Certs[1] {
		t.Error("the CA is held twice")
	}
}

func TestCostlyKeyStoreIsRefused(t *testing.T) {
	ca := pkitest.NewCA("ca")
	store, err := pkcs12.Modern.WithIterations(0x010203).Encode(ca.Key, ca.Certificate, nil, "")
	if contents := new(Parser).Parse(store); err != nil || len(contents.Certs) != 1 {
		t.Fatalf("an ordinary store: %v, %+v", err, contents)
	}
	costly := bytes.ReplaceAll(store, []byte("\x02\x03\x01\x02\x03"), []byte("\x02\x03\x7f\xff\xff"))
	if contents := new(Parser).Parse(costly); !strings.Contains(strings.Join(contents.Problems, ""), "iterations") {
		t.Errorf("got %+v", contents)
	}
}

// The stores were written by `openssl pkcs12 -export -nokeys`, and hold one root named "keyless".
func TestKeyStoreWithoutAKeyIsRead(t *testing.T) {
	for name, password := range map[string]string{"modern": "given", "legacy": "given", "open": ""} {
		store, err := os.ReadFile("testdata/keyless-" + name + ".p12")
		if contents := new(Parser).Parse(store, password); err != nil || len(contents.Certs) != 1 || contents.Certs[0].Subject != "keyless" {
			t.Errorf("%s: %v, %+v", name, err, contents)
		}
		if contents := new(Parser).Parse(store, "wrong"); contents.Locked != (password != "") {
			t.Errorf("%s, with a wrong password: %+v", name, contents)
		}
	}
}

func TestPathSearchIsBounded(t *testing.T) {
	ca := pkitest.NewCA("ca")
	pairs := []*pkitest.Pair{ca.Issue("leaf")}
	for range 30 { // each signs every other, which gives 30! paths
		pairs = append(pairs, pkitest.NewCA("ca", pkitest.WithKey(ca.Key)))
	}
	if path, anchored := BestPath(new(Parser).parsePEM(pkitest.PEM(pairs...)).Certs, nil); anchored || len(path) < 2 {
		t.Errorf("got %v, %v", path, anchored)
	}
}

func FuzzLoad(f *testing.F) {
	ca := pkitest.NewCA("ca")
	f.Add(pkitest.PEM(ca, ca), ca.KeyPEM())
	f.Add(append([]byte(" "), pkitest.PEM(ca)...), ca.KeyPEM()[:80])
	f.Fuzz(func(t *testing.T, chain, key []byte) {
		var parser Parser
		contents, want := parser.Load(chain), x509.NewCertPool()
		if want.AppendCertsFromPEM(chain); !want.Equal(pool(contents.Anchors())) {
			t.Errorf("the pool differs from Go's: %+v", contents)
		}
		_, err := tls.X509KeyPair(chain, key)
		if fault := parser.WithKey(contents, chain, key).PairFault; (fault == nil) != (err == nil) {
			t.Errorf("got %v, and Go says %v", fault, err)
		}
	})
}

func FuzzParse(f *testing.F) {
	ca := pkitest.NewCA("ca")
	store, _ := pkcs12.Passwordless.Encode(ca.Key, ca.Certificate, nil, "")
	keyless, _ := os.ReadFile("testdata/keyless-open.p12")
	for _, seed := range [][]byte{keyless, append(pkitest.PEM(ca), ca.KeyPEM()...), ca.Raw, store, []byte("\xfe\xed\xfe\xed\x00\x00\x00\x02\x00\x00\x00\x01")} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		new(Parser).Parse(data)
		// Whatever stands before it, a good block is found.
		certs := new(Parser).parsePEM(append(append(data, '\n'), pkitest.PEM(ca)...)).Certs
		if !slices.ContainsFunc(certs, func(c *Cert) bool { return c.Fingerprint == digest(ca.Raw) }) {
			t.Error("the good block was lost")
		}
	})
}
