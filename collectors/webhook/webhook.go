// Package webhook judges everything that the API server calls out to, from the
// API server's side as well as from the pod network.
package webhook

import (
	"context"
	"slices"

	"github.com/blindspotexporter/blindspot-exporter/collectors"
	"github.com/blindspotexporter/blindspot-exporter/internal/finding"
	"github.com/blindspotexporter/blindspot-exporter/internal/source/kube"
	"github.com/blindspotexporter/blindspot-exporter/internal/source/served"
)

// Config tunes the collector.
type Config struct {
	// Proxy allows probing through the API server's proxy.
	Proxy bool
	// Concurrency bounds the endpoints that are probed at once.
	Concurrency int
}

type collector struct {
	cluster *kube.Cluster
	prober  *prober
}

// New returns the webhook collector.
func New(config Config, cluster *kube.Cluster, tls *served.Prober) collectors.Collector {
	return &collector{cluster: cluster, prober: &prober{config: config, cluster: cluster, tls: tls}}
}

func (*collector) Name() string { return "webhook" }

func (c *collector) Collect(ctx context.Context, round *collectors.Round) {
	if err := c.cluster.Ping(ctx); err != nil {
		round.Usable(err)
		return
	}
	hooks, err := c.cluster.Hooks(ctx)
	if !round.Usable(err) && len(hooks) == 0 {
		return
	}
	backends, err := c.cluster.Backends(ctx, hooks)
	if round.Usable(err); err != nil && (len(backends) == 0 || !kube.Is(err, finding.Forbidden)) {
		return
	}
	probes, err := c.prober.probe(ctx, backends)
	round.Usable(err)
	// If the API server failed meanwhile, so did every probe through it.
	if err := c.cluster.Ping(ctx); err != nil {
		round.Usable(err)
		return
	}
	round.Checked()

	var observations []*observation
	for _, hook := range hooks {
		if backend := backends[hook.Target]; backend != nil {
			observations = append(observations, &observation{hook: hook, backend: backend, probes: probes[hook.Target]})
		}
	}
	podsAnswer := slices.ContainsFunc(observations, func(o *observation) bool {
		return o.backend.URL == "" && o.probes.count(probe.answersDirectly) > 0
	})
	for _, o := range observations {
		o.podsAnswer = podsAnswer
		round.Report(judge(o)...)
		round.Usable(blindSpot(o))
		measure(round.Samples, o)
	}
	if namespaces, err := c.cluster.Namespaces.Read(ctx); round.Usable(err) {
		round.Report(checkNamespaces(namespaces)...)
	}
}
