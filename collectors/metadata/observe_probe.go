package metadata

import (
	"cmp"
	"context"
	"errors"
	"io"
	"maps"
	"net"
	"net/http"
	"net/url"
	"strings"
	"time"

	"golang.org/x/net/http/httpguts"
)

const maxAnswer = 4 << 10

// network is how the service is reached.
type network struct {
	lookup func(ctx context.Context, host string) ([]string, error)
	dial   func(ctx context.Context, network, address string) (net.Conn, error)
}

type prober struct {
	network
	provider provider
	endpoint *url.URL
	timeout  time.Duration
}

func (p *prober) probe(ctx context.Context) attempt {
	var steps attempt
	run := func(stage string, f func(context.Context) step) bool {
		ctx, cancel := context.WithTimeout(ctx, p.timeout)
		defer cancel()
		started := time.Now()
		s := f(ctx)
		s.stage, s.duration = stage, time.Since(started)
		steps = append(steps, s)
		return s.ok()
	}

	hosts := []string{p.endpoint.Hostname()}
	if net.ParseIP(hosts[0]) == nil && !run(stageName, func(ctx context.Context) (s step) {
		hosts, s.err = p.lookup(ctx, hosts[0])
		return s
	}) {
		return steps
	}
	var address string
	if !run(stageConnect, func(ctx context.Context) (s step) {
		address, s.err = p.connect(ctx, hosts)
		return s
	}) {
		return steps
	}
	if p.provider.path == "" {
		return steps
	}
	headers := maps.Clone(p.provider.headers)
	if name := p.provider.sessionHeader; name != "" { // if it fails, SDKs go on without a token, and so does the probe
		run(stageToken, func(ctx context.Context) step {
			s, token, _ := p.ask(ctx, address, http.MethodPut, tokenPath, map[string]string{name + "-ttl-seconds": "60"})
			s.genuine = token != "" && httpguts.ValidHeaderFieldValue(strings.TrimSpace(token))
			if s.ok() {
				headers = map[string]string{name: strings.TrimSpace(token)}
			}
			return s
		})
	}
	run(stageAnswer, func(ctx context.Context) step {
		s, body, header := p.ask(ctx, address, http.MethodGet, p.provider.path, headers)
		s.genuine = p.provider.genuine(body, header)
		if s.ok() && p.provider.proof != "" && headers == nil {
			proof, _, _ := p.ask(ctx, address, http.MethodGet, p.provider.proof, nil)
			s.genuine = proof.status != http.StatusNotFound
		}
		return s
	})
	return steps
}

// connect returns the first of the addresses that accepts a connection.
func (p *prober) connect(ctx context.Context, hosts []string) (address string, err error) {
	port := cmp.Or(p.endpoint.Port(), map[string]string{"http": "80", "https": "443"}[p.endpoint.Scheme])
	for _, host := range hosts {
		address = net.JoinHostPort(host, port)
		conn, dialErr := p.dial(ctx, "tcp", address)
		if dialErr == nil {
			return address, conn.Close()
		}
		err = cmp.Or(err, dialErr)
	}
	return "", err
}

// ask sends one request to address: through no proxy, and following no redirect.
func (p *prober) ask(ctx context.Context, address, method, path string, headers map[string]string) (step, string, http.Header) {
	request, err := http.NewRequestWithContext(ctx, method, p.endpoint.Scheme+"://"+p.endpoint.Host+path, http.NoBody)
	if err != nil {
		return step{err: err}, "", nil
	}
	for name, value := range headers {
		request.Header.Set(name, value)
	}
	transport := &http.Transport{
		DialContext:       func(ctx context.Context, network, _ string) (net.Conn, error) { return p.dial(ctx, network, address) },
		DisableKeepAlives: true, DisableCompression: true, MaxResponseHeaderBytes: 4 * maxAnswer,
	}
	response, err := transport.RoundTrip(request)
	if err != nil {
		return step{err: withoutContent(err)}, "", nil
	}
	defer response.Body.Close()
	body, err := io.ReadAll(io.LimitReader(response.Body, maxAnswer))
	return step{status: response.StatusCode, sidecar: fromSidecar(response), err: withoutContent(err)}, string(body), response.Header
}

// fromSidecar knows Envoy's and Linkerd's own errors. Envoy also signs what it relays, but then says how long that took.
func fromSidecar(response *http.Response) bool {
	header := response.Header
	envoy := strings.Contains(strings.ToLower(header.Get("Server")), "envoy") && header.Get("X-Envoy-Upstream-Service-Time") == ""
	return response.StatusCode != http.StatusOK && (envoy || header.Get("L5d-Proxy-Error") != "")
}

var errNotHTTP = errors.New("the answer is not HTTP")

// withoutContent drops protocol errors, which quote what the server sent.
func withoutContent(err error) error {
	if _, network := errors.AsType[net.Error](err); err == nil || network || errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
		return err
	}
	return errNotHTTP
}
