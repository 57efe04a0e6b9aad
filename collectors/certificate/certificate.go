// Package certificate finds certificates that expire, are replaced, or are not
// trusted by the clients that depend on them.
package certificate

import (
	"context"
	"slices"
	"time"

	"github.com/blindspotexporter/blindspot-exporter/collectors"
	"github.com/blindspotexporter/blindspot-exporter/internal/metric"
	"github.com/blindspotexporter/blindspot-exporter/internal/source/kube"
	"github.com/blindspotexporter/blindspot-exporter/internal/source/served"
	"github.com/blindspotexporter/blindspot-exporter/internal/state"
)

// Config says what to read, and tunes the checks.
type Config struct {
	// Paths are files, folders and globs.
	Paths []string
	// DriftDuration is how long a drift is reported.
	DriftDuration time.Duration
}

type collector struct {
	config  Config
	cluster *kube.Cluster
	tls     *served.Prober
	secrets kube.Watches[[]*item]
	history *history
}

// New returns the certificate collector. store may be nil.
func New(config Config, cluster *kube.Cluster, tls *served.Prober, store state.Store) collectors.Collector {
	return &collector{config: config, cluster: cluster, tls: tls, secrets: watchSecrets(cluster), history: &history{store: store, lasts: config.DriftDuration}}
}

func (*collector) Name() string { return "certificate" }

func (c *collector) Collect(ctx context.Context, round *collectors.Round) {
	items, err := readFiles(c.config.Paths)
	complete := round.Usable(err)
	if len(items) > 0 {
		round.Checked()
	}
	if round.Usable(c.cluster.Ping(ctx)) {
		secrets, err := c.secrets.Read(ctx)
		items = append(items, slices.Concat(secrets...)...)
		if round.Usable(err) {
			round.Checked()
		} else {
			complete = false
		}
		served, err := c.readHooks(ctx)
		round.Usable(err)
		items = append(items, served...)
	}
	round.Usable(dialServers(ctx, c.tls, items))

	for _, it := range items {
		round.Report(checkReadable(it)...)
		round.Report(checkServer(it, round.Now)...)
		if main := it.main(); main != nil {
			round.Samples.Add(notAfterMetric, metric.Timestamp(main.NotAfter), it.Kind, it.Namespace, it.Name, it.Item)
		}
	}
	drift, err := c.history.observe(ctx, items, complete, round.Now)
	round.Usable(err)
	round.Report(drift...)
}

const notAfterMetric = "blindspot_certificate_not_after_timestamp_seconds"

func (*collector) Metrics() []metric.Family {
	return []metric.Family{{Name: notAfterMetric, Help: "When the certificate ends.", Labels: []string{"kind", "namespace", "name", "item"}}}
}
