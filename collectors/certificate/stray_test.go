package certificate

import (
	"testing"

	"github.com/blindspotexporter/blindspot-exporter/internal/finding/findingtest"
	"github.com/blindspotexporter/blindspot-exporter/internal/pki"
	"github.com/blindspotexporter/blindspot-exporter/internal/pki/pkitest"
)

func TestStrayIsCompletedWhileItsIntermediateIsKnown(t *testing.T) {
	root := pkitest.NewCA("root")
	intermediate, namesake := root.Issue("intermediate", pkitest.AsCA), root.Issue("intermediate", pkitest.AsCA)
	leaf := stored("leaf", chain(intermediate.Issue("a")), root)
	const unknown, incomplete = "warning CertificateUntrusted/unknown_issuer", "warning CertificateChainBroken/missing_intermediate"
	for _, round := range []struct {
		known []*pkitest.Pair
		want  string
	}{
		{nil, unknown},
		{chain(namesake), unknown},
		{chain(namesake, intermediate), incomplete},
		{chain(intermediate, namesake), incomplete},
		{nil, unknown},
	} {
		completeStrays(&pki.Parser{}, []*item{leaf}, contents(round.known...).Certs)
		findingtest.Expect(t, checkStoredCA(leaf), round.want)
	}
}
