package certificate

import (
	"slices"
	"strings"

	"github.com/blindspotexporter/blindspot-exporter/internal/pki"
)

// issuerIndex finds the CAs that may have signed a certificate, without a look at all the others.
type issuerIndex struct {
	byName    map[string][]knownCA
	byKeyName map[pki.ID][]knownCA
}

// knownCA is a CA, and the file that holds it, if one does.
type knownCA struct {
	cert *pki.Cert
	path string
}

// issuerIndexes has an index for each folder, or for each namespace.
type issuerIndexes map[string]issuerIndex

func (indexes issuerIndexes) add(place string, ca knownCA) {
	index, exists := indexes[place]
	if !exists {
		index = issuerIndex{map[string][]knownCA{}, map[pki.ID][]knownCA{}}
		indexes[place] = index
	}
	name := stem(ca.cert.Subject)
	index.byName[name] = append(index.byName[name], ca)
	if keyName := ca.cert.KeyName; keyName != "" {
		index.byKeyName[keyName] = append(index.byKeyName[keyName], ca)
	}
}

// stem leaves out the time of creation that k3s and OpenShift append to a signer's name.
func stem(name string) string {
	before, _, _ := strings.Cut(name, "@")
	return before
}

// namedBy returns the CAs that bear the name of a certificate's issuer. Of very many, it goes by key identifier.
func (index issuerIndex) namedBy(c *pki.Cert) []knownCA {
	const few, mostTried = 16, 100 // crypto/x509 tries no more
	named := index.byName[stem(c.Issuer)]
	if len(named) <= few || c.IssuerKeyName == "" {
		return named[:min(len(named), mostTried)]
	}
	if identified := index.byKeyName[c.IssuerKeyName]; identified != nil {
		return identified[:min(len(identified), few)]
	}
	return named[:1] // to show that the name is known, and the key is not
}

// issuersOf returns the CAs that are named by a chain, and their files.
// A folder holds several CAs, and leaves whose CA lies elsewhere, so only these are its own.
func (index issuerIndex) issuersOf(chain []*pki.Cert) (issuers []*pki.Cert, paths []string) {
	if len(chain) == 0 || chain[0].SelfIssued && !chain[0].IsCA {
		return nil, nil
	}
	seen := map[knownCA]bool{}
	for _, c := range chain {
		for _, ca := range index.namedBy(c) {
			if !seen[ca] {
				seen[ca], issuers, paths = true, append(issuers, ca.cert), append(paths, ca.path)
			}
		}
	}
	slices.Sort(paths)
	return issuers, slices.Compact(paths)
}
