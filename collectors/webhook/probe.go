package webhook

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"maps"
	"net"
	"net/http"
	"net/http/httptrace"
	"slices"
	"sync/atomic"
	"time"

	"github.com/blindspotexporter/blindspot-exporter/internal/facts"
	"github.com/blindspotexporter/blindspot-exporter/internal/finding"
	"github.com/blindspotexporter/blindspot-exporter/internal/parallel"
	"github.com/blindspotexporter/blindspot-exporter/internal/source"
	"github.com/blindspotexporter/blindspot-exporter/internal/source/served"
	"github.com/blindspotexporter/blindspot-exporter/internal/text"
)

// probe is one endpoint as seen from both vantages.
type probe struct {
	facts.Endpoint
	direct facts.Handshake
	// viaAPIServer is nil if that vantage could not be used.
	viaAPIServer *proxied
	// hangs says that it finishes a handshake, and then answers no request.
	hangs bool
}

type proxied struct {
	// failure is the API server's account of what went wrong, or empty.
	failure  string
	duration time.Duration
}

func (p probe) offLimits() bool        { return errors.Is(p.direct.Err, facts.ErrOffLimits) }
func (p probe) answersDirectly() bool  { return p.direct.Err == nil }
func (p probe) failsDirectly() bool    { return p.direct.Err != nil && !p.offLimits() }
func (p probe) answersAPIServer() bool { return p.viaAPIServer != nil && p.viaAPIServer.failure == "" }
func (p probe) failsAPIServer() bool   { return p.viaAPIServer != nil && p.viaAPIServer.failure != "" }

func (p probe) blocked() bool { return p.answersDirectly() && p.failsAPIServer() }

func (p probe) String() string {
	if p.Pod == "" {
		return p.Address()
	}
	return "pod " + p.Pod + " (" + p.Address() + ")"
}

type probes []probe

func (ps probes) where(keep func(probe) bool) probes {
	return slices.DeleteFunc(slices.Clone(ps), func(p probe) bool { return !keep(p) })
}

func (ps probes) count(keep func(probe) bool) int { return len(ps.where(keep)) }

// all is false where there are no probes.
func (ps probes) all(keep func(probe) bool) bool { return len(ps) > 0 && ps.count(keep) == len(ps) }

// allAnswer reports whether every endpoint answered the API server, or us where that could not be tried.
func (ps probes) allAnswer() bool {
	return ps.all(func(p probe) bool { return p.answersAPIServer() || p.viaAPIServer == nil && p.answersDirectly() })
}

func (ps probes) String() string {
	names := make([]string, len(ps))
	for i, p := range ps {
		names[i] = p.String()
	}
	return text.List(names)
}

// prober probes each endpoint once a round, however many hooks share it.
type prober struct {
	config  Config
	cluster *source.Cluster
	tls     *served.Prober
	// hanging holds the endpoints that hung last round.
	hanging map[facts.Endpoint]bool
}

type job struct {
	backend  *facts.Backend
	endpoint facts.Endpoint
	route    *route
}

// route is what the API server's proxy is asked to reach.
type route struct {
	resource, name string
	port           int32
}

func (p *prober) probe(ctx context.Context, backends map[facts.Target]*facts.Backend) (map[facts.Target]probes, error) {
	var jobs []job
	var gaps []error
	router := &router{enabled: p.config.Proxy, rights: newRights(p.cluster)}
	for _, backend := range slices.SortedFunc(maps.Values(backends), func(a, b *facts.Backend) int { return cmp.Compare(a.String(), b.String()) }) {
		for _, endpoint := range backend.Endpoints {
			route, gap := router.route(ctx, backend, endpoint)
			jobs, gaps = append(jobs, job{backend, endpoint, route}), append(gaps, gap)
		}
	}
	type outcome struct {
		probe probe
		gap   error
	}
	results, hanging := map[facts.Target]probes{}, map[facts.Endpoint]bool{}
	for i, o := range parallel.Map(p.config.Concurrency, jobs, func(j job) (o outcome) {
		o.probe, o.gap = p.probeEndpoint(ctx, j)
		return o
	}) {
		target := jobs[i].backend.Target
		results[target], gaps = append(results[target], o.probe), append(gaps, o.gap)
		hanging[o.probe.Endpoint] = o.probe.hangs
	}
	p.hanging = hanging
	for _, j := range jobs {
		// The service proxy picks any endpoint, so among mixed ones its results belong to none.
		if ps := results[j.backend.Target]; j.route != nil && j.route.resource == "services" && ps.count(probe.answersDirectly)%len(ps) != 0 {
			for i := range ps {
				ps[i].viaAPIServer = nil
			}
		}
	}
	return results, errors.Join(gaps...)
}

func (p *prober) probeEndpoint(ctx context.Context, j job) (result probe, gap error) {
	result.Endpoint = j.endpoint
	target := facts.TLSTarget{Address: j.endpoint.Address(), ServerName: j.backend.ServerName}
	// The API server waits for a hung backend even after we have left, so do not send it there again.
	result.hangs = p.hanging[j.endpoint] && p.hangs(ctx, target)
	parallel.Do(
		func() { result.direct = p.tls.Handshake(ctx, target) },
		func() {
			if j.route != nil && !result.hangs {
				result.viaAPIServer, gap = p.throughAPIServer(ctx, j)
			}
		},
	)
	// Only the probe through the API server sends a request, so a hung server would pass for a firewall.
	if result.blocked() && facts.ConnectionCause(result.viaAPIServer.failure) == finding.CauseTimeout && p.hangs(ctx, target) {
		result.hangs, result.viaAPIServer = true, nil
	}
	return result, gap
}

func (p *prober) throughAPIServer(ctx context.Context, j job) (result *proxied, gap error) {
	const attempts = 2
	for range attempts {
		started := time.Now()
		err := p.cluster.Proxy(ctx, j.route.resource, j.backend.Namespace, j.route.name, j.route.port, p.tls.Timeout())
		result = &proxied{duration: time.Since(started)}
		failure, failed := errors.AsType[*facts.ProxyError](err)
		if !failed && err != nil {
			return nil, err
		} else if !failed {
			break
		}
		result.failure = failure.Message
	}
	return result, nil
}

// hangs reports whether the server finishes a handshake and leaves a request unanswered.
func (p *prober) hangs(ctx context.Context, target facts.TLSTarget) bool {
	ctx, cancel := context.WithTimeout(ctx, p.tls.Timeout())
	defer cancel()
	var sent atomic.Bool
	ctx = httptrace.WithClientTrace(ctx, &httptrace.ClientTrace{WroteHeaders: func() { sent.Store(true) }})
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, "https://"+target.Address+facts.ProbePath, http.NoBody)
	if err != nil {
		return false
	}
	response, err := transport(target, &tls.Config{InsecureSkipVerify: true}).RoundTrip(request) //nolint:gosec // nothing is sent or believed
	if err == nil {
		_ = response.Body.Close()
	}
	return sent.Load() && err != nil && ctx.Err() != nil
}

// transport reaches one endpoint, by HTTP/1.1 like the API server, through no proxy.
func transport(target facts.TLSTarget, config *tls.Config) *http.Transport {
	const longestHeader = 64 << 10
	config.ServerName = target.ServerName
	return &http.Transport{
		DialContext: func(ctx context.Context, network, _ string) (net.Conn, error) {
			return served.Dialer(false).DialContext(ctx, network, target.Address)
		},
		TLSClientConfig: config, DisableKeepAlives: true, DisableCompression: true, MaxResponseHeaderBytes: longestHeader,
	}
}

// dropDeparted forgets the probes of addresses that are no longer ready endpoints.
func dropDeparted(results map[facts.Target]probes, backends map[facts.Target]*facts.Backend) {
	for target, ps := range results {
		results[target] = ps.where(func(p probe) bool { return slices.Contains(backends[target].Endpoints, p.Endpoint) })
	}
}
