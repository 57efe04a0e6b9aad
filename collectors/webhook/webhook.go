// Package webhook judges everything that the API server calls out to: admission
// and conversion webhooks, and aggregated APIs. It combines their configuration,
// a direct probe, a probe through the API server, and what real calls suffer.
package webhook

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/blindspotexporter/blindspot-exporter/collectors"
	"github.com/blindspotexporter/blindspot-exporter/internal/facts"
	"github.com/blindspotexporter/blindspot-exporter/internal/finding"
	"github.com/blindspotexporter/blindspot-exporter/internal/parallel"
	"github.com/blindspotexporter/blindspot-exporter/internal/source"
	"github.com/blindspotexporter/blindspot-exporter/internal/source/apimetrics"
	"github.com/blindspotexporter/blindspot-exporter/internal/source/audit"
	"github.com/blindspotexporter/blindspot-exporter/internal/source/objects"
	"github.com/blindspotexporter/blindspot-exporter/internal/source/served"
)

// Config tunes the collector.
type Config struct {
	// Proxy allows probing through the API server's proxy.
	Proxy bool
	// DryRun allows server-side dry runs of requests that hooks match, and dry-run AdmissionReviews sent straight to them.
	DryRun bool
	// OneRound says that there is no earlier round to compare with, and will be no later one.
	OneRound bool
	// Concurrency bounds the endpoints that are probed at once.
	Concurrency int
	// TrafficWindow is how long a real call counts as recent.
	TrafficWindow time.Duration
}

type collector struct {
	config     Config
	cluster    *source.Cluster
	audit      *audit.Stream
	events     *objects.Watch[facts.Event]
	prober     *prober
	dryRunner  *dryRunner
	complaints *complaints
	increases  apimetrics.Increases
	histories  map[finding.Object]*history
	// providerID is that of some Node, once a firewall's fix has needed it.
	providerID *string
}

// New returns the webhook collector.
func New(config Config, cluster *source.Cluster, tls *served.Prober, stream *audit.Stream) collectors.Collector {
	c := &collector{
		config: config, cluster: cluster, audit: stream, events: cluster.WatchEvents("webhook"), increases: apimetrics.Increases{MaxAge: config.TrafficWindow},
		prober:     &prober{config: config, cluster: cluster, tls: tls},
		dryRunner:  &dryRunner{cluster: cluster, concurrency: config.Concurrency, patience: tls.Timeout()},
		complaints: &complaints{mentioner: newMentioner(), window: config.TrafficWindow, audited: map[string]complaint{}},
	}
	stream.Subscribe(c.complaints.audit)
	return c
}

func (*collector) Name() string { return "webhook" }

func (c *collector) Collect(ctx context.Context, round *collectors.Round) {
	if !round.Fresh(c.cluster.Ping(ctx)) {
		return
	}
	hooks, err := c.cluster.Hooks(ctx)
	if !round.Usable(err) && len(hooks) == 0 {
		return
	}
	backends, err := c.cluster.Backends(ctx, hooks)
	if !round.Fresh(err) && (len(backends) == 0 || !finding.IsGap(err, finding.Forbidden)) {
		return
	}
	// The first round has no earlier sample of real calls, so it takes one and lets a moment pass.
	var settled time.Time
	if c.histories == nil && len(hooks) > 0 {
		if sample, err := c.cluster.Metrics(ctx, round.Now); err == nil {
			c.increases.Add(sample)
			settled = time.Now().Add(c.prober.tls.Timeout() / 2)
		}
	}
	probes, err := c.prober.probe(ctx, backends)
	round.Usable(err)
	// A pod that left during the probes, as in any rollout, was not at fault.
	if now, err := c.cluster.Backends(ctx, hooks); err == nil {
		dropDeparted(probes, now)
	}
	observations, cluster := c.observe(hooks, backends, probes, round.Now)
	namespaces, err := c.cluster.Namespaces.Read(ctx)
	round.Usable(err)
	cluster.namespaces = facts.Index(namespaces, func(n facts.Namespace) string { return n.Name })
	if c.config.DryRun {
		discovery := newDiscovery(c.cluster)
		sendReviews(ctx, observations, discovery, c.config.Concurrency)
		c.dryRunner.run(ctx, observations, discovery, cluster.namespaces)
	}
	parallel.Sleep(ctx, time.Until(settled))
	// If the API server failed meanwhile, so did every probe through it.
	if !round.Fresh(c.cluster.Ping(ctx)) {
		return
	}
	round.Checked()

	measured := c.addTraffic(ctx, round, observations)
	c.addPods(ctx, round, observations, cluster)
	c.addCloud(ctx, observations, cluster)

	findings := judge(observations, cluster, c.config.TrafficWindow)
	round.Report(findings...)
	round.Report(checkNamespaces(namespaces, c.complaints.mentioner)...)
	sortWorstFirst(observations, findings)
	for _, o := range observations {
		for _, gap := range blindSpots(o, c.config.DryRun) {
			round.Skip(gap)
		}
		measure(round.Samples, o, measured)
	}
}

func (c *collector) observe(hooks []facts.Hook, backends map[facts.Target]*facts.Backend, probes map[facts.Target]probes, now time.Time) ([]*observation, *surroundings) {
	var observations []*observation
	cluster, histories, named := &surroundings{oneRound: c.config.OneRound}, map[finding.Object]*history{}, map[[2]string]int{}
	for _, hook := range hooks {
		named[[2]string{hook.Kind, hook.Mention}]++
	}
	for _, hook := range hooks {
		histories[hook.Object] = cmp.Or(c.histories[hook.Object], &history{})
		if backend := backends[hook.Target]; backend != nil {
			observations = append(observations, &observation{
				now: now, hook: hook, backend: backend, probes: probes[hook.Target], history: histories[hook.Object],
				namesake: named[[2]string{hook.Kind, hook.Mention}] > 1, cluster: cluster,
			})
		}
	}
	c.histories = histories
	cluster.cutOffPorts = cutOffPorts(observations)
	cluster.podsAnswer = slices.ContainsFunc(observations, func(o *observation) bool {
		return o.backend.URL == "" && o.probes.count(probe.answersDirectly) > 0
	})
	return observations, cluster
}
