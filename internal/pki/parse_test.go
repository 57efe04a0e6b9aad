package pki

import (
	"bytes"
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

func TestPathSearchIsBounded(t *testing.T) {
	ca := pkitest.NewCA("ca")
	pairs := []*pkitest.Pair{ca.Issue("leaf")}
	for range 30 { // each signs every other, which gives 30! paths
		pairs = append(pairs, pkitest.NewCA("ca", pkitest.WithKey(ca.Key)))
	}
	if path, anchored := BestPath(ParsePEM(pkitest.PEM(pairs...)).Certs, nil); anchored || len(path) < 2 {
		t.Errorf("got %v, %v", path, anchored)
	}
}

func FuzzParse(f *testing.F) {
	ca := pkitest.NewCA("ca")
	store, _ := pkcs12.Passwordless.Encode(ca.Key, ca.Certificate, nil, "")
	for _, seed := range [][]byte{append(pkitest.PEM(ca), ca.KeyPEM()...), ca.Raw, store, []byte("\xfe\xed\xfe\xed\x00\x00\x00\x02\x00\x00\x00\x01")} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		new(Parser).Parse(data)
		// Whatever stands before it, a good block is found.
		certs := ParsePEM(append(append(data, '\n'), pkitest.PEM(ca)...)).Certs
		if !slices.ContainsFunc(certs, func(c *Cert) bool { return c.Fingerprint == digest(ca.Raw) }) {
			t.Error("the good block was lost")
		}
	})
}
