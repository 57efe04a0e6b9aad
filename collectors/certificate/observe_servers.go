package certificate

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/blindspotexporter/blindspot-exporter/internal/finding"
	"github.com/blindspotexporter/blindspot-exporter/internal/parallel"
	"github.com/blindspotexporter/blindspot-exporter/internal/pki"
)

const handshakesAtOnce = 32

// readServers dials the API server and the items' servers, and sends no credential.
// It returns the items with the API server's, and without those that stand for a server that did not answer.
func (ob *observer) readServers(ctx context.Context, o *observation, items []*item) []*item {
	var rootCAs []*item
	if endpoint, err := ob.cluster.Endpoint(); err == nil {
		rootCAs = rootCAItems(items, endpoint)
		items = append(items, apiServerItem(ob.parser, endpoint))
	}
	o.servers = append(withServer(items), rootCAs...)
	seen := map[*server]bool{}
	dialled := slices.DeleteFunc(slices.Clone(o.servers), func(it *item) bool {
		repeated := seen[it.server]
		seen[it.server] = true
		return repeated
	})
	errs := parallel.Map(handshakesAtOnce, dialled, func(it *item) error { return ob.dial(ctx, it, o.now) })
	for i, it := range dialled {
		if errs[i] == nil {
			continue
		}
		if it.server.own {
			o.unread = append(o.unread, it.Object)
		}
		address := it.server.target.Address
		switch {
		case it.Kind == apiServerKind: // its outage has a gap already, which now covers the handshake too
			reading := o.apiServer
			reading.Source = serverSource(address)
			o.handshakes = append(o.handshakes, reading)
		case !it.server.optional:
			gap := finding.Gap{Source: serversSource, Cause: finding.Unreachable, Fix: fmt.Sprintf(
				"%s, the server of %s, does not answer (%v). Run the exporter where that address can be reached.",
				address, it.Object, errs[i])}
			o.handshakes = append(o.handshakes, unread(serverSource(address), gap))
		}
	}
	return answered(items)
}

// dial fills in what the server presents. Items with a server are made anew each round, so they may be changed.
func (ob *observer) dial(ctx context.Context, it *item, now time.Time) error {
	s := it.server
	result := ob.tls.Handshake(ctx, s.target)
	if result.Err != nil {
		return result.Err
	}
	s.chain = pki.NewCerts(result.Chain)
	if s.own {
		it.path, _ = pki.VerifyServer(s.chain, it.bundle, "", now)
		it.live = true
	}
	return nil
}
