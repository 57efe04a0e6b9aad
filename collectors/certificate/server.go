package certificate

import (
	"slices"
	"strings"

	"github.com/blindspotexporter/blindspot-exporter/internal/facts"
	"github.com/blindspotexporter/blindspot-exporter/internal/finding"
	"github.com/blindspotexporter/blindspot-exporter/internal/pki"
)

const (
	rootCAName    = "kube-root-ca.crt"
	inClusterName = "kubernetes.default.svc"
)

// server is a TLS server that an item's bundle must verify.
type server struct {
	target facts.TLSTarget
	// own says that the item stands for the server, and takes its chain as its path.
	own bool
	// datesOnly servers are not verified.
	datesOnly bool
	// optional servers may be out of reach without that being a gap here.
	optional bool
	// viaService says that its address is an endpoint of a Service.
	viaService bool
	// stored is the Secret or file that it should be serving. Without a name, it is any in the namespace that fits.
	stored finding.Object
	// chain is what it presented this round, or nil.
	chain []*pki.Cert
}

func withServer(items []*item) (found []*item) {
	for _, it := range items {
		if it.more().server != nil {
			found = append(found, it)
		}
	}
	return found
}

// apiServerItem verifies the API server by the exporter's own kubeconfig. It needs
// no API call, so it still speaks when a new CA has locked the exporter out.
func apiServerItem(parser *pki.Parser, endpoint facts.ServerEndpoint) *item {
	it := &item{Object: finding.Object{Kind: apiServerKind, Name: endpoint.Address}}
	it.bundle = parser.Load(endpoint.CA).Anchors()
	it.edit().server = &server{
		target: facts.TLSTarget{Address: endpoint.Address, ServerName: endpoint.ServerName, Named: true},
		own:    true, optional: true, datesOnly: endpoint.Insecure,
	}
	return it
}

// credentialItems returns the exporter's own client certificate, if it has one.
func credentialItems(parser *pki.Parser, certificate []byte) []*item {
	certs := parser.Parse(certificate).Certs
	if len(certs) == 0 {
		return nil
	}
	return []*item{newIdentity(finding.Object{Kind: credentialsKind, Name: "kubeconfig"}, pki.Contents{Certs: certs}, pki.Contents{})}
}

// rootCAItems returns each kube-root-ca.crt as a client of the API server. Identical ones share their server.
func rootCAItems(items []*item, endpoint facts.ServerEndpoint) (clients []*item) {
	target := facts.TLSTarget{Address: endpoint.Address, ServerName: inClusterName, Named: true}
	shared := map[string]*details{}
	for _, it := range items {
		if it.Kind != configMapKind || it.Name != rootCAName || it.Item != caKey || len(it.bundle) == 0 || it.more().refused {
			continue
		}
		key, client := bundleKey(it), *it
		if shared[key] == nil {
			shared[key] = &details{server: &server{target: target, optional: true}, skipped: it.more().skipped}
		}
		client.details = shared[key]
		clients = append(clients, &client)
	}
	return clients
}

// hookItems returns every caBundle, and an item for each endpoint's served chain.
// The handshakes are shared with the webhook collector, which judges their trust.
func hookItems(parser *pki.Parser, hooks []facts.Hook, backends map[facts.Target]*facts.Backend) (items []*item) {
	for _, hook := range hooks {
		object := hook.Object
		object.Item = strings.TrimSpace(hook.Item + " caBundle")
		contents := parser.Load(hook.CABundle)
		bundle := newBundle(object, contents)
		if !bundle.empty() {
			more := bundle.edit()
			more.hook, more.home = hook.Mention, hook.Target.Namespace
			items = append(items, bundle)
		}
		backend := backends[hook.Target]
		if backend == nil {
			continue
		}
		for _, endpoint := range backend.Endpoints {
			s := &server{
				target: facts.TLSTarget{Address: endpoint.Address(), ServerName: backend.ServerName},
				own:    true, optional: true, datesOnly: true, viaService: hook.Target.URL == "",
				stored: finding.Object{Kind: secretKind, Namespace: backend.Namespace},
			}
			more := &details{hook: hook.Mention, home: backend.Namespace, server: s}
			items = append(items, &item{Object: hook.Object, bundle: contents.Anchors(), details: more})
		}
	}
	return items
}

// answered drops the servers that presented nothing, and keeps of a hook's endpoints the one that ends first.
func answered(items []*item) []*item {
	earliest := map[finding.Object]*item{}
	for _, it := range items {
		if !it.more().live {
			continue
		}
		if known := earliest[it.Object]; known == nil || it.limiting().NotAfter.Before(known.limiting().NotAfter) {
			earliest[it.Object] = it
		}
	}
	return slices.DeleteFunc(items, func(it *item) bool {
		s := it.more().server
		return s != nil && s.own && earliest[it.Object] != it
	})
}
