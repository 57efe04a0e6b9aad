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

	"github.com/blindspotexporter/blindspot-exporter/collectors"
	"github.com/blindspotexporter/blindspot-exporter/internal/parallel"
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
	// Timeout limits each stage.
	Timeout time.Duration
	// StartupGrace is how long after the start an unexpected result is tried again.
	StartupGrace time.Duration
}

const (
	hostVantage = "host"
	// retryPause keeps retries far below the strictest rate limit, Azure's five a second.
	retryPause = time.Second
)

type collector struct {
	config  Config
	prober  *prober
	started time.Time
}

// New returns the metadata collector, or says what is wrong with the configuration.
func New(config Config) (collectors.Collector, error) {
	return newCollector(config, network{lookup: net.DefaultResolver.LookupHost, dial: new(net.Dialer).DialContext})
}

func newCollector(config Config, network network) (*collector, error) {
	var names []string
	for _, p := range providers() {
		names = append(names, p.name)
	}
	i := slices.Index(names, strings.ToLower(config.Provider))
	if i < 0 {
		return nil, errors.New("the metadata collector needs --metadata.provider, one of " + strings.Join(names, ", "))
	}
	chosen := providers()[i]
	endpoint, err := url.Parse(cmp.Or(config.Endpoint, chosen.endpoint))
	if err != nil || endpoint.Scheme != "http" && endpoint.Scheme != "https" || endpoint.Hostname() == "" {
		return nil, fmt.Errorf("--metadata.endpoint=%q is not a URL such as http://HOST:PORT", config.Endpoint)
	}
	if config.Node == "" {
		config.Node, _ = os.Hostname()
	}
	return &collector{config: config, started: time.Now(), prober: &prober{network: network, provider: chosen, endpoint: endpoint, timeout: config.Timeout}}, nil
}

func (*collector) Name() string { return "metadata" }

func (c *collector) Collect(ctx context.Context, round *collectors.Round) {
	o := observation{
		provider: c.prober.provider.name, endpoint: c.prober.endpoint.Host,
		node: c.config.Node, vantage: c.config.Vantage, expectBlocked: c.config.Expect == "blocked",
	}
	// A surprise is tried once more, and for as long as the pod's network may still be settling.
	for tries := 1; ; tries++ {
		o.attempt = c.prober.probe(ctx)
		settled := tries > 1 && time.Since(c.started) >= c.config.StartupGrace
		if len(check(o)) == 0 || settled || !parallel.Sleep(ctx, retryPause) {
			break
		}
	}
	round.Checked()
	round.Report(check(o)...)
	measure(round.Samples, o)
}
