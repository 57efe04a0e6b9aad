package certificate

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/blindspotexporter/blindspot-exporter/internal/facts"
	"github.com/blindspotexporter/blindspot-exporter/internal/finding"
	"github.com/blindspotexporter/blindspot-exporter/internal/parallel"
	"github.com/blindspotexporter/blindspot-exporter/internal/pki"
	"github.com/blindspotexporter/blindspot-exporter/internal/source/served"
)

const (
	serversSource    = "servers"
	handshakesAtOnce = 32
	rootCAName       = "kube-root-ca.crt"
	inClusterName    = "kubernetes.default.svc"
)

// server is a TLS server that an item's bundle must verify.
type server struct {
	target facts.TLSTarget
	// own says that the item stands for the server, and takes its chain as its path.
	own bool
	// unverified servers have their dates read, and nothing else.
	unverified bool
	// optional servers may be out of reach without that being a gap here.
	optional bool
	// stored is the Secret or file that it should be serving. Without a name, it is any in the namespace that fits.
	stored finding.Object
	// chain is what it presented this round, or nil.
	chain []*pki.Cert
}

// dialServers fills in the chains. No credential is sent.
func dialServers(ctx context.Context, prober *served.Prober, items []*item) error {
	return errors.Join(parallel.Map(handshakesAtOnce, withServer(items), func(it *item) error {
		s := it.server
		result := prober.Handshake(ctx, s.target)
		switch {
		case result.Err != nil && s.optional:
			return nil
		case result.Err != nil:
			return &finding.Gap{Source: serversSource, Cause: finding.Unreachable, Fix: fmt.Sprintf(
				"%s, the server of %s, does not answer (%v). Run the exporter where that address can be reached.", s.target.Address, it.Object, result.Err)}
		}
		s.chain = pki.NewCerts(result.Chain)
		if s.own {
			it.path, _ = pki.VerifyServer(s.chain, it.bundle, "", time.Now())
			it.live = true
		}
		return nil
	})...)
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
	it := &item{Object: finding.Object{Kind: "APIServer", Name: endpoint.Address}, bundle: parser.Parse(endpoint.CA).Certs}
	it.edit().server = &server{
		target: facts.TLSTarget{Address: endpoint.Address, ServerName: endpoint.ServerName, Named: true},
		own:    true, optional: true, unverified: endpoint.Insecure,
	}
	return it
}

// rootCAItems returns each distinct kube-root-ca.crt as a client of the API server.
func rootCAItems(items []*item, endpoint facts.ServerEndpoint) (clients []*item) {
	roots, _ := distinct(slices.DeleteFunc(slices.Clone(items), func(it *item) bool { return it.Name != rootCAName }))
	for _, it := range roots {
		if it.Kind == "ConfigMap" && it.Item == caKey && it.path == nil && len(it.bundle) > 0 {
			client := *it
			client.details = &details{server: &server{target: facts.TLSTarget{Address: endpoint.Address, ServerName: inClusterName, Named: true}, optional: true}}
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
			items = append(items, &item{Object: hook.Object, bundle: bundle.bundle, details: &details{hook: hook.Mention, server: &server{
				target: facts.TLSTarget{Address: endpoint.Address(), ServerName: backend.ServerName},
				own:    true, optional: true, unverified: true, stored: finding.Object{Kind: secretKind, Namespace: backend.Namespace},
			}}})
		}
	}
	return items
}

// answered drops the servers that presented nothing, and keeps of a hook's endpoints the one that ends first.
func answered(items []*item) []*item {
	earliest := map[finding.Object]*item{}
	own := func(it *item) bool { return it.more().server != nil && it.server.own }
	for _, it := range items {
		if known := earliest[it.Object]; own(it) && it.live && (known == nil || it.limiting().NotAfter.Before(known.limiting().NotAfter)) {
			earliest[it.Object] = it
		}
	}
	return slices.DeleteFunc(items, func(it *item) bool { return own(it) && earliest[it.Object] != it })
}
