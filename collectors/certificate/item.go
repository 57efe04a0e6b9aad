package certificate

import (
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/blindspotexporter/blindspot-exporter/internal/facts"
	"github.com/blindspotexporter/blindspot-exporter/internal/finding"
	"github.com/blindspotexporter/blindspot-exporter/internal/pki"
)

// Kinds of the objects that findings are about, beside hooks and the subjects of Events.
const (
	secretKind      = "Secret"
	configMapKind   = "ConfigMap"
	trustBundleKind = "ClusterTrustBundle"
	ingressKind     = "Ingress"
	gatewayKind     = "Gateway"
	// credentialsKind is that of the client certificate that the exporter itself presents.
	credentialsKind = "Credentials"
	fileKind        = "File"
	endpointKind    = "Endpoint"
	apiServerKind   = "APIServer"
)

// item is one thing that holds certificates: a key of an object, a file, an entry
// of a kubeconfig, a server. It is either an identity, with a path, or a bundle of CAs.
type item struct {
	finding.Object
	// path runs from an identity's certificate as far up as could be verified.
	path pki.Path
	// bundle is the CAs to trust: the item's own, or those stored with the identity.
	bundle []*pki.Cert
	// written is when the object or file last changed.
	written time.Time
	// labels are the values of the object's labels that were chosen to be copied.
	labels []string
	// renewBy is when its owner means to have renewed it, or zero.
	renewBy time.Time
	// certificate names the cert-manager Certificate that owns its Secret.
	certificate string
	// besideLeaf marks a ca.crt whose changes show on the tls.crt beside it.
	besideLeaf bool
	// revision marks a numbered copy that an operator keeps of an older state.
	revision bool
	*details
}

// details is what few items have, kept apart so that ten thousand healthy ones stay small.
type details struct {
	problems, duplicates []string
	locked               bool
	crls                 []pki.CRL
	// unverified is set if the bundle stored with it does not verify it.
	unverified *unverifiedChain
	// keyFault is the cause for which the private key does not fit the certificate.
	keyFault finding.Cause
	// server is set if the bundle must verify what a server presents.
	server *server
	// live says that the path is what a server presented this round.
	live bool
	// hook is the mention of the webhook that the item belongs to.
	hook string
	// referredFile holds the certificates of a kubeconfig's entry, unless they are inline.
	referredFile string
	// caFiles hold the bundle, where that is kept apart from the item.
	caFiles []string
}

func (it *item) ref() facts.Ref {
	return facts.Ref{Kind: it.Kind, Namespace: it.Namespace, Name: it.Name}
}

// more returns the details to read.
func (it *item) more() details {
	if it.details == nil {
		return details{}
	}
	return *it.details
}

// edit returns the details to write.
func (it *item) edit() *details {
	if it.details == nil {
		it.details = &details{}
	}
	return it.details
}

func newBundle(object finding.Object, contents pki.Contents) *item {
	it := &item{Object: object, bundle: contents.Certs}
	if len(contents.Problems)+len(contents.Duplicates)+len(contents.CRLs) > 0 || contents.Locked {
		it.details = &details{
			problems: contents.Problems, duplicates: contents.Duplicates, locked: contents.Locked, crls: contents.CRLs,
		}
	}
	return it
}

// newIdentity verifies a chain and its key once, so that only their facts need to be kept.
func newIdentity(object finding.Object, contents pki.Contents, bundle []*pki.Cert) *item {
	it, chain := newBundle(object, contents), contents.Certs
	if len(chain) == 0 {
		return it
	}
	holdsKey := func(c *pki.Cert) bool { return slices.Contains(contents.Keys, c.Key) }
	switch i := slices.IndexFunc(chain, holdsKey); {
	case i > 0:
		it.edit().keyFault = finding.CauseChainOrder
		chain = slices.Concat(chain[i:i+1], chain[:i], chain[i+1:])
	case i < 0 && len(contents.Keys) > 0:
		it.edit().keyFault = finding.CauseKeyMismatch
	}
	var anchored bool
	it.bundle = bundle
	it.path, anchored = pki.BestPath(chain, bundle)
	if !anchored && len(bundle) > 0 {
		it.edit().unverified = newUnverifiedChain(chain, it.path, bundle)
	}
	if !chain[0].IsCA {
		it.path[0] = chain[0].Facts()
	}
	return it
}

// newItems tells identities from bundles by their contents.
func newItems(object finding.Object, contents pki.Contents, bundle []*pki.Cert) []*item {
	items := []*item{newBundle(object, contents)}
	if isIdentity(contents) {
		items[0] = newIdentity(object, contents, bundle)
	}
	for _, alias := range slices.Sorted(maps.Keys(contents.Entries)) {
		entry := object
		entry.Item = strings.TrimSpace(object.Item + " " + alias)
		items = append(items, newIdentity(entry, pki.Contents{Certs: contents.Entries[alias]}, bundle))
	}
	return slices.DeleteFunc(items, (*item).empty)
}

// isIdentity leaves out lists of pinned or version 1 roots, which are self-issued without being CAs.
func isIdentity(contents pki.Contents) bool {
	certs := contents.Certs
	if len(certs) == 0 {
		return false
	}
	if len(certs) > 1 && !certs[0].SelfIssued && certs[0].IsCA { // an intermediate with its chain, or a bundle
		path, _ := pki.BestPath(certs, nil)
		return len(path) == len(certs) || len(contents.Keys) > 0
	}
	const longestChain = 9
	chainWithKey := len(contents.Keys) > 0 && len(certs) <= longestChain
	startsWithLeaf := !certs[0].IsCA && (!certs[0].SelfIssued || len(certs) == 1)
	return chainWithKey || startsWithLeaf
}

func (it *item) empty() bool { return it.main() == nil && it.details == nil }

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

// limiting returns the certificate whose end counts: the first to end on an
// identity's best path. A bundle serves for as long as any CA in it does.
func (it *item) limiting() *pki.Cert {
	if it.path != nil {
		return it.path.End()
	}
	return it.main()
}
