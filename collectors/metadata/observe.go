package metadata

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"time"

	"github.com/blindspotexporter/blindspot-exporter/internal/facts"
	"github.com/blindspotexporter/blindspot-exporter/internal/finding"
	"github.com/blindspotexporter/blindspot-exporter/internal/parallel"
	"github.com/blindspotexporter/blindspot-exporter/internal/source"
)

// pause lies between any two probes. The strictest limit is Azure's five requests a second.
const pause = time.Second

type observer struct {
	config  Config
	network network
	// cluster is nil where there is none to ask for the Node's providerID.
	cluster  *source.Cluster
	proxyFor func(*url.URL) (*url.URL, error)

	prober          *prober
	cloud           string
	started, probed time.Time
	settled         bool
	recent          []bool
}

func (r *observer) observe(ctx context.Context, _ time.Time) observation {
	o := observation{node: r.config.Node, vantage: r.config.Vantage, expectBlocked: r.config.Expect == "blocked"}
	if r.prober == nil {
		if err := r.choose(ctx); err != nil {
			o.attempt.Readings = facts.Readings{facts.ReadPart(metadataSource(), time.Time{}, err)}
			return o
		}
	}
	o.provider, o.endpoint, o.cloud = r.prober.provider.name, r.prober.endpoint.Host, r.cloud
	if proxy, _ := r.proxyFor(r.prober.endpoint); proxy != nil {
		o.proxy = proxy.Host // without its password
	}
	latest := r.sample(ctx, o.expectBlocked)
	if ctx.Err() == nil { // a probe that was cut short would read as a fault
		o.attempt = facts.NewFact(latest, facts.Read(metadataSource(), r.probed, nil))
	}
	o.recent = slices.Clone(r.recent)
	return o
}

// choose picks the one provider to probe. With auto and no sign of a cloud, there is none.
func (r *observer) choose(ctx context.Context) error {
	name := r.config.Provider
	r.cloud = byDMI(r.config.DMIPath)
	if name == auto && r.cloud == "" && r.cluster != nil {
		id, err := r.cluster.ProviderID(ctx, r.config.Node)
		if gap, ok := errors.AsType[*finding.Gap](err); ok && !gap.Chosen() {
			return gap
		}
		r.cloud = byProviderID(id)
	}
	if name == auto {
		name = r.cloud
	}
	i := slices.IndexFunc(providers(), func(p provider) bool { return p.name == name })
	if i < 0 {
		return &finding.Gap{Source: "metadata", Cause: finding.NotConfigured,
			Fix: "Neither DMI nor the Node's providerID names a known cloud, so nothing is probed. " +
				"If there is one, set --metadata.provider, or the chart's metadata.provider."}
	}
	chosen := providers()[i]
	endpoint, err := url.Parse(cmp.Or(r.config.Endpoint, chosen.endpoint))
	r.prober = &prober{network: r.network, provider: chosen, endpoint: endpoint, timeout: r.config.Timeout}
	return err
}

// sample probes until there is enough to judge, and returns the last attempt.
func (r *observer) sample(ctx context.Context, expectBlocked bool) (latest attempt) {
	for tries := 1; parallel.Sleep(ctx, time.Until(r.probed.Add(pause))); tries++ {
		latest, r.probed = r.prober.probe(ctx), time.Now()
		answered := latest.last().ok()
		expected := answered != expectBlocked
		// A new pod's network, and its policies, take some seconds to settle.
		r.settled = r.settled || expected || time.Since(r.started) >= r.config.StartupGrace
		if !r.settled {
			continue
		}
		r.recent = append(r.recent[max(0, len(r.recent)-recentAttempts+1):], answered)
		if !wantsAnotherAttempt(r.recent, tries, expected, r.config.OneRound) {
			break
		}
	}
	return latest
}

// wantsAnotherAttempt retries an unexpected result once, and in a lone round samples enough to see flapping.
func wantsAnotherAttempt(recent []bool, tries int, expected, oneRound bool) bool {
	if !oneRound {
		return !expected && tries < 2
	}
	return len(recent) < 2 || mixed(recent) && len(recent) < steadyAttempts
}

// byDMI returns the name of the cloud, or "". It contacts nothing.
func byDMI(folder string) string {
	for _, p := range providers() {
		for file, pattern := range p.dmi {
			content, _ := os.ReadFile(filepath.Join(folder, file))
			if regexp.MustCompile("^(?:" + pattern + ")$").Match(bytes.TrimSpace(content)) {
				return p.name
			}
		}
	}
	return ""
}
