package certificate

import (
	"strings"
	"testing"
	"time"

	"github.com/blindspotexporter/blindspot-exporter/internal/finding"
	"github.com/blindspotexporter/blindspot-exporter/internal/finding/findingtest"
	"github.com/blindspotexporter/blindspot-exporter/internal/pki"
	"github.com/blindspotexporter/blindspot-exporter/internal/pki/pkitest"
)

const day, year = pkitest.Day, pkitest.Year

func contents(pairs ...*pkitest.Pair) pki.Contents { return pki.ParsePEM(pkitest.PEM(pairs...)) }

// stored is a Secret with a chain and the CAs beside it.
func stored(name string, chain []*pkitest.Pair, cas ...*pkitest.Pair) *item {
	return newIdentity(finding.Object{Kind: "Secret", Name: name}, contents(chain...), contents(cas...).Certs)
}

func chain(pairs ...*pkitest.Pair) []*pkitest.Pair { return pairs }

func TestDrift(t *testing.T) {
	young, namesake := pkitest.NewCA("ca", pkitest.Valid(-year, 9*year)), pkitest.NewCA("ca")
	aged := pkitest.NewCA("ca", pkitest.Valid(-7*year, 3*year))
	left, right := young.Issue("left", pkitest.AsCA), young.Issue("right", pkitest.AsCA)
	signer := func(ca *pkitest.Pair) *item { return stored("signer", chain(ca)) }
	leaf := func(ca *pkitest.Pair, bundle ...*pkitest.Pair) *item {
		return stored("leaf", chain(ca.Issue("a")), bundle...)
	}
	bundle := func(cas ...*pkitest.Pair) *item {
		return newBundle(finding.Object{Kind: "ConfigMap", Name: "b"}, contents(cas...))
	}
	dated := func(from, until time.Duration) *item {
		return stored("leaf", chain(young.Issue("a", pkitest.Valid(from, until))), young)
	}
	edited := func(it *item, edit func(*item)) *item { edit(it); return it }
	live := func(it *item) { it.edit().live = true }
	const keyChanged, issuerChanged = "CertificateIssuerChanged/ca_key_changed", "CertificateIssuerChanged/issuer_changed"

	for name, test := range map[string]struct {
		rounds [][]*item
		want   string
	}{
		"end moved earlier":             {[][]*item{{dated(0, 90*day)}, {dated(-60*day, 30*day)}}, "warning CertificateExpiryDrift/end_moved_earlier"},
		"lifetime shrank":               {[][]*item{{dated(0, year)}, {dated(0, 30*day)}}, "warning CertificateExpiryDrift/lifetime_shrank"},
		"shorter, with a later end":     {[][]*item{{dated(-year, 20*day)}, {dated(0, 90*day)}}, "info CertificateExpiryDrift/lifetime_shrank"},
		"at its planned time":           {[][]*item{{edited(signer(young), func(it *item) { it.renewBy = time.Now().Add(day) })}, {signer(namesake)}}, "info " + keyChanged},
		"replicas behind one address":   {[][]*item{{edited(dated(0, year), live)}, {edited(dated(-9*day, year-9*day), live)}}, ""},
		"a self-signed leaf is renewed": {[][]*item{{leaf(nil)}, {leaf(nil)}}, ""},
		"first sight":                   {[][]*item{{signer(young)}}, ""},
		"renewal":                       {[][]*item{{dated(-60*day, 30*day)}, {dated(0, 90*day)}}, ""},
		"CA renewed with its key":       {[][]*item{{signer(young)}, {signer(pkitest.NewCA("ca", pkitest.WithKey(young.Key)))}}, ""},
		"same name, new key":            {[][]*item{{signer(young)}, {signer(namesake)}}, "warning " + keyChanged},
		"deleted, then recreated":       {[][]*item{{signer(young)}, {}, {signer(namesake)}}, "warning " + keyChanged},
		"restored":                      {[][]*item{{signer(young)}, {signer(namesake)}, {signer(young)}}, ""},
		"CA past 60% of its life":       {[][]*item{{signer(aged)}, {signer(namesake)}}, "info " + keyChanged},
		"replaced again, early":         {[][]*item{{signer(aged)}, {signer(young)}, {signer(namesake)}}, "warning " + keyChanged},
		"leaf from a new CA":            {[][]*item{{leaf(young, young)}, {leaf(namesake, namesake)}}, "warning " + issuerChanged},
		"the same without ca.crt":       {[][]*item{{leaf(young)}, {leaf(namesake)}}, "warning " + issuerChanged},
		"ca.crt added later":            {[][]*item{{leaf(young)}, {leaf(young, young)}}, ""},
		"a renewal does not hide it":    {[][]*item{{leaf(young, young)}, {leaf(namesake, namesake)}, {leaf(namesake, namesake)}}, "warning " + issuerChanged},
		"F10 overlap in the bundle":     {[][]*item{{leaf(young, young)}, {leaf(namesake, young, namesake)}}, "info " + issuerChanged},
		"F10 bundle gains, then drops":  {[][]*item{{bundle(young)}, {bundle(young, namesake)}, {bundle(namesake)}}, "info " + keyChanged},
		"bundle swapped outright":       {[][]*item{{bundle(young)}, {bundle(namesake)}}, "warning " + keyChanged},
		"intermediates of one root":     {[][]*item{{stored("leaf", chain(left.Issue("a"), left))}, {stored("leaf", chain(right.Issue("a"), right))}}, "info " + issuerChanged},
		"one CA is one finding":         {[][]*item{{leaf(young, young), bundle(young), signer(young)}, {leaf(namesake, namesake), bundle(namesake), signer(namesake)}}, "warning " + keyChanged},
	} {
		t.Run(name, func(t *testing.T) {
			h := &history{lasts: day}
			var findings []finding.Finding
			for _, items := range test.rounds {
				findings, _ = h.observe(t.Context(), observation{tracked: items}, time.Now())
			}
			findingtest.Expect(t, findings, test.want)
			findings, _ = h.observe(t.Context(), observation{tracked: test.rounds[len(test.rounds)-1]}, time.Now().Add(day))
			findingtest.Expect(t, findings, "")
		})
	}
}

func TestReplacedCAListsWhatItLeftBehind(t *testing.T) {
	old, replacement := pkitest.NewCA("ca"), pkitest.NewCA("ca")
	managed := func(it *item) *item {
		it.Namespace, it.certificate = "shop", it.Name
		return it
	}
	forgotten, bare := managed(stored("forgotten", chain(old.Issue("a")), old)), stored("without-its-ca", chain(old.Issue("b")))
	h := &history{lasts: day}
	var findings []finding.Finding
	for _, ca := range []*pkitest.Pair{old, replacement} {
		items := []*item{managed(stored("signer", chain(ca))), managed(stored("reissued", chain(ca.Issue("c")), ca)), forgotten, bare}
		findings, _ = h.observe(t.Context(), observation{tracked: items}, time.Now())
	}
	findingtest.Expect(t, findings, "warning CertificateIssuerChanged/ca_key_changed", "old key: Secret shop/forgotten, Secret without-its-ca.", "cmctl renew -n shop forgotten")
	if f := finding.Fold(findings)[0]; len(f.Affects) != 2 || strings.Contains(f.Evidence, "reissued") || strings.Contains(f.Fix, "kubeconfig") {
		t.Errorf("got %+v", f)
	}
}

func TestCertificateWithoutCommonNameGoesByItsFirstSAN(t *testing.T) {
	expired := (*pkitest.Pair)(nil).Issue("", pkitest.Names("shop.example.com", "www.example.com"), pkitest.Valid(-year, -day))
	findingtest.Expect(t, checkExpiry(stored("leaf", chain(expired)), time.Time{}, Thresholds{}, time.Now()), "critical CertificateExpired/certificate", `"shop.example.com"`)
}
