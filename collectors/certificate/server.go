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
	it.bundle = parser.Parse(endpoint.CA).Certs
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
	return []*item{newIdentity(finding.Object{Kind: credentialsKind, Name: "kubeconfig"}, pki.Contents{Certs: certs}, nil)}
}

// rootCAItems returns each distinct kube-root-ca.crt as a client of the API server.
func rootCAItems(items []*item, endpoint facts.ServerEndpoint) (clients []*item) {
	roots, _ := distinct(slices.DeleteFunc(slices.Clone(items), func(it *item) bool { return it.Name != rootCAName }))
	target := facts.TLSTarget{Address: endpoint.Address, ServerName: inClusterName, Named: true}
	for _, it := range roots {
		if it.Kind == configMapKind && it.Item == caKey && it.path == nil && len(it.bundle) > 0 {
			client := *it
			client.details = &details{server: &server{target: target, optional: true}}
			clients = append(clients, &client)
		}
	}
	return clients
}

// hookItems returns every caBundle, and an item for each endpoint's served chain.
// The handshakes are shared with the webhook collector, which judges their trust.
func hookItems(parser *pki.Parser, hooks []facts.Hook, backends map[facts.Target]*facts.Backend) (items []*item) {
	for _, hook := range hooks {
		object := hook.Object
		object.Item = strings.TrimSpace(hook.Item + " caBundle")
		bundle := newBundle(object, parser.Parse(hook.CABundle))
		if !bundle.empty() {
			bundle.edit().hook = hook.Mention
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
			served := &item{Object: hook.Object, bundle: bundle.bundle, details: &details{hook: hook.Mention, server: s}}
			items = append(items, served)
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
