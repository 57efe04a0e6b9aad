// Package certificate finds certificates that expire, are replaced, or are not
// trusted by the clients that depend on them.
package certificate

import (
	"context"
	"errors"
	"fmt"
	"path"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/labels"

	"github.com/blindspotexporter/blindspot-exporter/collectors"
	"github.com/blindspotexporter/blindspot-exporter/internal/finding"
	"github.com/blindspotexporter/blindspot-exporter/internal/pki"
	"github.com/blindspotexporter/blindspot-exporter/internal/source"
	"github.com/blindspotexporter/blindspot-exporter/internal/source/served"
	"github.com/blindspotexporter/blindspot-exporter/internal/state"
)

// Config says what to read, and tunes the checks.
type Config struct {
	// Paths are files, folders and globs.
	Paths []string
	// Endpoints are TLS servers, as --certificate.endpoint takes them.
	Endpoints []string
	// Passwords are tried on PKCS#12 stores.
	Passwords []string

	Secrets, ConfigMaps bool
	// SecretKeys and ConfigMapKeys are globs. TLS Secrets are read without one.
	SecretKeys, ConfigMapKeys []string
	// Namespaces, ExcludeNamespaces (globs) and Selector scope Secrets and ConfigMaps.
	Namespaces, ExcludeNamespaces []string
	Selector                      string
	// CopyLabels are the object labels that are copied onto series.
	CopyLabels []string

	Thresholds Thresholds
	// DriftDuration is how long a drift is reported.
	DriftDuration time.Duration
	// ReloadGrace is how long a server may take to serve what was stored.
	ReloadGrace time.Duration
}

func (c Config) validate() error {
	if _, err := labels.Parse(c.Selector); err != nil {
		return fmt.Errorf("--certificate.selector: %w", err)
	}
	for _, pattern := range slices.Concat(c.SecretKeys, c.ConfigMapKeys, c.ExcludeNamespaces) {
		if _, err := path.Match(pattern, ""); err != nil {
			return fmt.Errorf("%q is not a glob: %w", pattern, err)
		}
	}
	return nil
}

type collector struct {
	config    Config
	cluster   *source.Cluster
	tls       *served.Prober
	parser    *pki.Parser
	files     fileReader
	endpoints []endpoint
	watches   watches
	history   *history
	hadFiles  bool
}

// New returns the certificate collector, or says what is wrong with the configuration. store may be nil.
func New(config Config, cluster *source.Cluster, tls *served.Prober, store state.Store) (collectors.Collector, error) {
	c := &collector{config: config, cluster: cluster, tls: tls, parser: &pki.Parser{}, history: &history{store: store, lasts: config.DriftDuration}}
	for _, spec := range config.Endpoints {
		e, err := parseEndpoint(spec)
		if err != nil {
			return nil, err
		}
		c.endpoints = append(c.endpoints, e)
		if e.stored.Kind == fileKind {
			c.config.Paths = append(slices.Clip(c.config.Paths), e.stored.Name)
		}
	}
	c.files = fileReader{parser: c.parser, passwords: config.Passwords}
	c.watches = newWatches(objectReader{config, c.parser}, cluster)
	return c, config.validate()
}

func (*collector) Name() string { return "certificate" }

func (c *collector) Collect(ctx context.Context, round *collectors.Round) {
	o := c.observe(ctx, round)
	findings := judge(o, c.config, round.Now)
	spareUnused(findings, c.usage(ctx, round, o))
	round.Report(findings...)
	round.Usable(lockedStores(o.items))

	drift, err := c.history.observe(ctx, o, round.Now)
	round.Usable(err)
	round.Report(drift...)
	c.measure(round.Samples, o)
}

// Close writes the baselines that the store has held back.
func (c *collector) Close(ctx context.Context) error { return c.history.flush(ctx) }

func lockedStores(items []*item) error {
	var gaps []error
	for _, it := range items {
		if it.more().locked {
			gaps = append(gaps, &finding.Gap{Source: "keystores", Cause: finding.Locked, Fix: fmt.Sprintf(
				"No known password opens %s, or it is a form of PKCS#12 that cannot be read. Pass its password with --certificate.password-file.", it.Object)})
		}
	}
	return errors.Join(gaps...)
}
