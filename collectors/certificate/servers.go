package certificate

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/blindspotexporter/blindspot-exporter/internal/finding"
	"github.com/blindspotexporter/blindspot-exporter/internal/parallel"
	"github.com/blindspotexporter/blindspot-exporter/internal/pki"
	"github.com/blindspotexporter/blindspot-exporter/internal/source/served"
)

const (
	serversSource    = "servers"
	handshakesAtOnce = 32
)

// server is a TLS server that an item's bundle must verify.
type server struct {
	target served.Target
	// chain is what it presented this round, or nil.
	chain []*pki.Cert
}

// dialServers fills in the chains. No credential is sent.
func dialServers(ctx context.Context, prober *served.Prober, items []*item) error {
	items = slices.DeleteFunc(slices.Clone(items), func(it *item) bool { return it.server == nil })
	return errors.Join(parallel.Map(handshakesAtOnce, items, func(it *item) error {
		result := prober.Handshake(ctx, it.server.target)
		if result.Err != nil {
			return &finding.Gap{Source: serversSource, Cause: finding.Unreachable, Fix: fmt.Sprintf(
				"%s, the server of %s, does not answer (%v). Run the exporter where that address can be reached.", it.server.target.Address, it.Object, result.Err)}
		}
		it.server.chain = pki.NewCerts(result.Chain)
		return nil
	})...)
}
