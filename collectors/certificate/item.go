package certificate

import (
	"slices"

	"github.com/blindspotexporter/blindspot-exporter/internal/finding"
	"github.com/blindspotexporter/blindspot-exporter/internal/pki"
)

// item is one place that holds certificates: a key of an object, a file, an entry
// of a kubeconfig. It is either an identity, with a path, or a bundle of CAs.
type item struct {
	finding.Object
	// path runs from an identity's certificate as far up as could be verified.
	path pki.Path
	// bundle is the CAs to trust: the item's own, or those stored with the identity.
	bundle   []*pki.Cert
	problems []string
	// server is set for a kubeconfig's cluster, whose bundle must verify what it presents.
	server *server
}

func newBundle(object finding.Object, contents pki.Contents) *item {
	return &item{Object: object, bundle: contents.Certs, problems: contents.Problems}
}

// newIdentity verifies a chain once, so that only its facts need to be kept.
func newIdentity(object finding.Object, contents pki.Contents, bundle []*pki.Cert) *item {
	it := &item{Object: object, problems: contents.Problems}
	if len(contents.Certs) == 0 {
		return it
	}
	it.bundle = bundle
	it.path, _ = pki.BestPath(contents.Certs, bundle)
	it.path[0] = it.path[0].Facts()
	return it
}

// newItem tells from the contents which of the two it is.
func newItem(object finding.Object, contents pki.Contents) *item {
	if len(contents.Certs) > 0 && !contents.Certs[0].IsCA {
		return newIdentity(object, contents, nil)
	}
	return newBundle(object, contents)
}

// main returns the identity's certificate, or the bundle's longest-lived CA. It is nil if there is none.
func (it *item) main() *pki.Cert {
	switch {
	case it.path != nil:
		return it.path[0]
	case len(it.bundle) > 0:
		return slices.MaxFunc(it.bundle, func(a, b *pki.Cert) int { return a.NotAfter.Compare(b.NotAfter) })
	}
	return nil
}
