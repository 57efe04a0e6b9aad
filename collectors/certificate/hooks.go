package certificate

import (
	"context"
	"errors"

	"github.com/blindspotexporter/blindspot-exporter/internal/parallel"
	"github.com/blindspotexporter/blindspot-exporter/internal/pki"
	"github.com/blindspotexporter/blindspot-exporter/internal/source/kube"
	"github.com/blindspotexporter/blindspot-exporter/internal/source/served"
)

// readHooks returns the chain that each webhook backend serves, whether or not it verifies.
// The handshakes are shared with the webhook collector, which reports those that fail.
func (c *collector) readHooks(ctx context.Context) ([]*item, error) {
	hooks, hooksErr := c.cluster.Hooks(ctx)
	backends, backendsErr := c.cluster.Backends(ctx, hooks)
	items := parallel.Map(handshakesAtOnce, hooks, func(hook kube.Hook) *item {
		backend := backends[hook.Target]
		for i := 0; backend != nil && i < len(backend.Endpoints); i++ {
			if result := c.tls.Handshake(ctx, served.Target{Address: backend.Endpoints[i].Address(), ServerName: backend.ServerName}); result.Err == nil {
				return newIdentity(hook.Object, pki.Contents{Certs: pki.NewCerts(result.Chain)}, pki.ParsePEM(hook.CABundle).Certs)
			}
		}
		return &item{}
	})
	return items, errors.Join(hooksErr, backendsErr)
}
