// Package metadata probes the cloud's metadata service from where the exporter
// runs: the pod network, or the node's own.
package metadata

import (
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

// New returns the metadata collector, or says what is wrong with the configuration.
func New(config Config, cluster *source.Cluster) (collectors.Collector, error) {
	config.Provider = strings.ToLower(config.Provider)
	if !slices.Contains(ProviderNames(), config.Provider) {
		return nil, errors.New("the metadata collector needs --metadata.provider, one of " + strings.Join(ProviderNames(), ", "))
	}
	if config.Endpoint != "" && !isWebURL(config.Endpoint) {
		return nil, fmt.Errorf("--metadata.endpoint=%q is not a URL such as http://HOST:PORT", config.Endpoint)
	}
	if config.Node == "" {
		config.Node, _ = os.Hostname()
	}
	o := &observer{
		config: config, cluster: cluster, started: time.Now(), proxyFor: httpproxy.FromEnvironment().ProxyFunc(),
		network: network{lookup: net.DefaultResolver.LookupHost, dial: new(net.Dialer).DialContext},
	}
	return o.collector(), nil
}

func (o *observer) collector() collectors.Collector {
	return collectors.New(collectors.Definition[observation]{
		Name: "metadata", Metrics: families(), Observe: o.observe, Judge: judge, Measure: measure,
	})
}

func isWebURL(s string) bool {
	parsed, err := url.Parse(s)
	return err == nil && (parsed.Scheme == "http" || parsed.Scheme == "https") && parsed.Hostname() != ""
}
