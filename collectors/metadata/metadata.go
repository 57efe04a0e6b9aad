// Package metadata probes the cloud's metadata service from where the exporter
// runs: the pod network, or the node's own.
package metadata

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"net/url"
	"os"
	"slices"
	"strings"
	"time"

	"golang.org/x/net/http/httpproxy"

	"github.com/blindspotexporter/blindspot-exporter/collectors"
	"github.com/blindspotexporter/blindspot-exporter/internal/finding"
	"github.com/blindspotexporter/blindspot-exporter/internal/parallel"
	"github.com/blindspotexporter/blindspot-exporter/internal/source"
)

// Config says which service to probe, and what to expect of it.
type Config struct {
	Provider string
	// Endpoint replaces the provider's address. No other is contacted.
	Endpoint string
	// Expect is "reachable" or "blocked".
	Expect string
	// Node and Vantage ("pod" or "host") say where this instance runs.
	Node, Vantage string
	// DMIPath is the folder of the machine's DMI files.
	DMIPath string
	// Timeout limits each stage.
	Timeout time.Duration
	// StartupGrace is how long after the start an unexpected result is tried again.
	StartupGrace time.Duration
	// OneRound says that no later round will follow, so this one must see flapping by itself.
	OneRound bool
}

const (
	auto        = "auto"
	hostVantage = "host"
	// pause lies between any two probes. The strictest limit is Azure's five requests a second.
	pause = time.Second
)

type collector struct {
	config  Config
	network network
	// providerID returns that of the named Node.
	providerID func(ctx context.Context, node string) (string, error)
	proxyFor   func(*url.URL) (*url.URL, error)

	prober          *prober
	cloud           string
	started, probed time.Time
	settled         bool
	recent          []bool
}

// New returns the metadata collector, or says what is wrong with the configuration.
func New(config Config, cluster *source.Cluster) (collectors.Collector, error) {
	config.Provider = strings.ToLower(config.Provider)
	if !slices.Contains(ProviderNames(), config.Provider) {
		return nil, errors.New("the metadata collector needs --metadata.provider, one of " + strings.Join(ProviderNames(), ", "))
	}
	if endpoint, err := url.Parse(config.Endpoint); config.Endpoint != "" && (err != nil || endpoint.Scheme != "http" && endpoint.Scheme != "https" || endpoint.Hostname() == "") {
		return nil, fmt.Errorf("--metadata.endpoint=%q is not a URL such as http://HOST:PORT", config.Endpoint)
	}
	if config.Node == "" {
		config.Node, _ = os.Hostname()
	}
	return &collector{
		config: config, started: time.Now(), providerID: func(ctx context.Context, node string) (string, error) { return cluster.ProviderID(ctx, node) }, proxyFor: httpproxy.FromEnvironment().ProxyFunc(),
		network: network{lookup: net.DefaultResolver.LookupHost, dial: new(net.Dialer).DialContext},
	}, nil
}

func (*collector) Name() string { return "metadata" }

// choose picks the one provider to probe. With auto and no sign of a cloud, there is none.
func (c *collector) choose(ctx context.Context) error {
	name := c.config.Provider
	c.cloud = byDMI(c.config.DMIPath)
	if name == auto && c.cloud == "" {
		id, err := c.providerID(ctx, c.config.Node)
		if gap, ok := errors.AsType[*finding.Gap](err); ok && !gap.Chosen() {
			return gap
		}
		c.cloud = byProviderID(id)
	}
	if name == auto {
		name = c.cloud
	}
	i := slices.IndexFunc(providers(), func(p provider) bool { return p.name == name })
	if i < 0 {
		return &finding.Gap{Source: "metadata", Cause: finding.NotConfigured, Fix: "Neither DMI nor the Node's providerID names a known cloud, so nothing is probed. Set --metadata.provider if there is one."}
	}
	chosen := providers()[i]
	endpoint, err := url.Parse(cmp.Or(c.config.Endpoint, chosen.endpoint))
	c.prober = &prober{network: c.network, provider: chosen, endpoint: endpoint, timeout: c.config.Timeout}
	return err
}

func (c *collector) Collect(ctx context.Context, round *collectors.Round) {
	if c.prober == nil && !round.Fresh(c.choose(ctx)) {
		return
	}
	o := observation{
		provider: c.prober.provider.name, endpoint: c.prober.endpoint.Host, cloud: c.cloud,
		node: c.config.Node, vantage: c.config.Vantage, expectBlocked: c.config.Expect == "blocked",
	}
	if proxy, _ := c.proxyFor(c.prober.endpoint); proxy != nil {
		o.proxy = proxy.Host // without its password
	}
	for tries := 1; parallel.Sleep(ctx, time.Until(c.probed.Add(pause))); tries++ {
		o.attempt, c.probed = c.prober.probe(ctx), time.Now()
		answered := o.attempt.last().ok()
		expected := answered != o.expectBlocked
		// A new pod's network, and its policies, take some seconds to settle.
		c.settled = c.settled || expected || time.Since(c.started) >= c.config.StartupGrace
		if !c.settled {
			continue
		}
		c.recent = append(c.recent[max(0, len(c.recent)-recentAttempts+1):], answered)
		if !c.wantsMore(tries, expected) {
			break
		}
	}
	o.recent = c.recent
	if ctx.Err() == nil {
		round.Checked()
		round.Usable(blindSpot(o))
		round.Report(check(o)...)
		measure(round.Samples, o)
	}
}

// wantsMore confirms a surprise, and in a lone round samples enough to see flapping.
func (c *collector) wantsMore(tries int, expected bool) bool {
	if !c.config.OneRound {
		return !expected && tries < 2
	}
	mixed := slices.Contains(c.recent, true) && slices.Contains(c.recent, false)
	return len(c.recent) < 2 || mixed && len(c.recent) < steadyAttempts
}
