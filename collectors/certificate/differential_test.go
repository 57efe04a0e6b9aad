package certificate

import (
	"bytes"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"flag"
	"slices"
	"strconv"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/blindspotexporter/blindspot-exporter/internal/finding"
	"github.com/blindspotexporter/blindspot-exporter/internal/pki"
	"github.com/blindspotexporter/blindspot-exporter/internal/pki/pkitest"
)

// rarely returns one of the flaws about one time in six, and otherwise what is sound.
func rarely[T any](t *rapid.T, label string, sound T, flaws ...T) T {
	if rapid.Uint64().Draw(t, label)%6 != 5 {
		return sound
	}
	return rapid.SampledFrom(flaws).Draw(t, label+" flaw")
}

// anyChain returns a chain, leaf first, and a bundle that may or may not verify it.
func anyChain(t *rapid.T) (links, bundle []*pkitest.Pair) {
	sound, past, future := pkitest.Valid(-day, year), pkitest.Valid(-year, -day), pkitest.Valid(day, year)
	limitNames := func(p *pkitest.Pair) { p.PermittedDNSDomains = []string{"other.example"} }
	noCA := func(p *pkitest.Pair) { p.IsCA = false }
	sha1 := func(p *pkitest.Pair) { p.SignatureAlgorithm = x509.ECDSAWithSHA1 }
	clientOnly := func(p *pkitest.Pair) { p.ExtKeyUsage = []x509.ExtKeyUsage{x509.ExtKeyUsageClientAuth} }
	addressAsName := func(p *pkitest.Pair) { p.DNSNames, p.IPAddresses = []string{"192.0.2.9", "*.example"}, nil }

	root := pkitest.NewCA("root", rarely(t, "root", sound, past, future, pathLengthZero, limitNames))
	issuer := root
	for _, name := range []string{"upper", "lower"}[:rapid.IntRange(0, 2).Draw(t, "intermediates")] {
		issuer = issuer.Issue(name, pkitest.AsCA, rarely(t, name, sound, past, future, pathLengthZero, limitNames, noCA, sha1, clientOnly))
		if rarely(t, name+" is sent", true, false) {
			links = slices.Insert(links, 0, issuer)
		}
	}
	leaf := issuer.Issue("leaf", pkitest.Names("web.example", "192.0.2.9"), rarely(t, "leaf", sound, past, future, sha1, clientOnly, addressAsName))
	links = slices.Insert(links, 0, leaf)
	links = rarely(t, "order", links, slices.Concat(links[1:], links[:1]), slices.Concat(links, chain(root)))
	sameName, renewal := pkitest.NewCA("root"), pkitest.NewCA("root", pkitest.WithKey(root.Key))
	return links, rarely(t, "bundle", chain(root), chain(sameName), chain(sameName, root), chain(root, renewal), chain(issuer))
}

// saved joins blocks as people do, and reports whether it changed any.
func saved(t *rapid.T, label string, blocks ...[]byte) (data []byte, changed bool) {
	for _, block := range blocks {
		at := rapid.IntRange(1, len(block)-1).Draw(t, label+" offset")
		form := rarely(t, label, block,
			indented(block), bytes.TrimSpace(block), prefixed("\ufeff", block), prefixed("subject=a\n", block), asUTF16(block),
			replaced(block, "\n", "\r\n"), replaced(block, "\n", "\r"), replaced(block, "\n", " "), replaced(block, "\n", " \n"),
			replaced(block, "-----\nM", "-----\nComment: a\n\nM"), replaced(block, " CERTIFICATE", " X509 CERTIFICATE"),
			block[:at], slices.Concat(block[:at], []byte("!"), block[at:]), []byte("changeme\n"))
		data, changed = append(data, form...), changed || !bytes.Equal(form, block)
	}
	return data, changed
}

func blocksOf(pairs []*pkitest.Pair) (blocks [][]byte) {
	for _, pair := range pairs {
		blocks = append(blocks, pkitest.PEM(pair))
	}
	return blocks
}

// goVerifies does what a Go client does with a bundle and the chain that a server sends.
func goVerifies(sent [][]byte, bundle []byte, host string, usage x509.ExtKeyUsage) error {
	options := x509.VerifyOptions{DNSName: host, Roots: x509.NewCertPool(), Intermediates: x509.NewCertPool(), KeyUsages: []x509.ExtKeyUsage{usage}}
	if !options.Roots.AppendCertsFromPEM(bundle) {
		return errors.New("the bundle does not load")
	}
	certs, err := x509.ParseCertificates(slices.Concat(sent...))
	if err != nil {
		return err
	}
	for _, c := range certs[1:] {
		options.Intermediates.AddCert(c)
	}
	_, err = certs[0].Verify(options)
	return err
}

// checkSeeded runs a property that reports whether Go accepts its input, and demands plenty of both outcomes.
func checkSeeded(t *testing.T, property func(*rapid.T) bool) {
	const checks = 600
	_ = flag.Set("rapid.seed", "1")
	_ = flag.Set("rapid.checks", strconv.Itoa(checks))
	_ = flag.Set("rapid.nofailfile", "true")
	outcomes := map[bool]int{}
	rapid.Check(t, func(t *rapid.T) { outcomes[property(t)]++ })
	if min(outcomes[true], outcomes[false]) < checks/10 {
		t.Errorf("the inputs are one-sided: %v", outcomes)
	}
}

func TestVerdictOnASecretEqualsGos(t *testing.T) {
	w := newWorld(t, nil)
	checkSeeded(t, func(t *rapid.T) bool {
		links, bundle := anyChain(t)
		leaf := links[slices.IndexFunc(links, func(p *pkitest.Pair) bool { return p.Subject.CommonName == "leaf" })]
		crt, crtChanged := saved(t, "tls.crt", blocksOf(links)...)
		key, _ := saved(t, "tls.key", rarely(t, "key", leaf, pkitest.NewCA("other")).KeyPEM())
		ca, caChanged := saved(t, "ca.crt", blocksOf(bundle)...)
		pair, err := tls.X509KeyPair(crt, key)
		if err == nil {
			err = goVerifies(pair.Certificate, ca, "", x509.ExtKeyUsageAny)
		}

		w.Apply(tlsSecret(crt, key, ca))
		result := w.Round()
		refused := slices.ContainsFunc(result.Findings, func(f finding.Finding) bool {
			drift := f.Reason == finding.CertificateIssuerChanged || f.Reason == finding.CertificateExpiryDrift
			unneededBlock := f.Cause == finding.CauseBundlePartlyUnreadable && err == nil && (crtChanged || caChanged)
			return f.Severity != finding.Info && !drift && !unneededBlock
		})
		if refused != (err != nil) {
			t.Fatalf("Go says %v, and the exporter:\n%s", err, result)
		}
		return err == nil
	})
}

func TestVerdictOnAServerEqualsGos(t *testing.T) {
	checkSeeded(t, func(t *rapid.T) bool {
		links, bundle := anyChain(t)
		ca, _ := saved(t, "bundle", blocksOf(bundle)...)
		host := rarely(t, "host", rapid.SampledFrom([]string{"web.example", "192.0.2.9"}).Draw(t, "name"), "a.web.example", "WEB.example.")
		sent := links[0].TLS(links[1:]...).Certificate
		err := goVerifies(sent, ca, host, x509.ExtKeyUsageServerAuth)

		contents := pki.LoadBundle(ca)
		_, fault := pki.VerifyServer(pki.NewCerts(must(x509.ParseCertificates(slices.Concat(sent...)))), contents.Anchors(), host, time.Now())
		if refused := contents.Refused || fault != nil; refused != (err != nil) {
			t.Fatalf("Go says %v, and the exporter %+v of %+v", err, fault, contents)
		}
		return err == nil
	})
}
