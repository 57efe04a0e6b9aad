package metadata

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"golang.org/x/net/http/httpproxy"

	"github.com/blindspotexporter/blindspot-exporter/collectors/internal/collectortest"
	"github.com/blindspotexporter/blindspot-exporter/internal/source/sourcetest"
)

// mock is a network in memory. Whatever is dialled, no packet leaves the process.
type mock struct {
	handler http.HandlerFunc
	// dialErr, if set, decides whether a connection is made.
	dialErr   func(context.Context) error
	lookupErr error

	mu        sync.Mutex
	contacted []string
	conns     chan net.Conn
	closed    chan struct{}
}

func (m *mock) Addr() net.Addr { return &net.TCPAddr{} }
func (m *mock) Close() error   { close(m.closed); return nil }

func (m *mock) Accept() (net.Conn, error) {
	select {
	case conn := <-m.conns:
		return conn, nil
	case <-m.closed:
		return nil, net.ErrClosed
	}
}

func (m *mock) note(what string) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if !slices.Contains(m.contacted, what) {
		m.contacted = append(m.contacted, what)
	}
}

func (m *mock) dial(ctx context.Context, _, address string) (net.Conn, error) {
	if m.note(address); m.dialErr != nil {
		if err := m.dialErr(ctx); err != nil {
			return nil, err
		}
	}
	client, server := net.Pipe()
	m.conns <- server
	return client, nil
}

// run runs one round, as check does, under a fake clock.
func (m *mock) run(outer *testing.T, config Config, providerID, httpProxy string) (result collectortest.Result) {
	outer.Helper()
	synctest.Test(outer, func(t *testing.T) {
		m.conns, m.closed = make(chan net.Conn), make(chan struct{})
		server := &http.Server{ReadHeaderTimeout: time.Minute, Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			m.note(r.Method + " " + r.URL.Path)
			m.handler(w, r)
		})}
		go func() { _ = server.Serve(m) }()
		defer server.Close()
		config.Node, config.Vantage, config.Timeout, config.StartupGrace, config.OneRound = "n", "pod", 2*time.Second, 10*time.Second, true
		cluster := sourcetest.New(t)
		cluster.Provider = providerID
		o := &observer{
			config: config, started: time.Now(), proxyFor: (&httpproxy.Config{HTTPProxy: httpProxy}).ProxyFunc(),
			cluster: cluster.Source,
			network: network{dial: m.dial, lookup: func(_ context.Context, host string) ([]string, error) {
				m.note(host)
				return []string{"203.0.113.1"}, m.lookupErr
			}},
		}
		result = collectortest.New(t, o.collector()).Round().With(outer)
	})
	return result
}

func answer(status int, body string, header ...string) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		for pair := range slices.Chunk(header, 2) {
			w.Header().Set(pair[0], pair[1])
		}
		w.WriteHeader(status)
		_, _ = io.WriteString(w, body)
	}
}

func hang(_ http.ResponseWriter, r *http.Request) { <-r.Context().Done() }

// needing answers only a request with the header.
func needing(name, value string, next http.HandlerFunc) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get(name) != value {
			w.WriteHeader(http.StatusUnauthorized)
			return
		}
		next(w, r)
	}
}

func byMethod(put, get http.HandlerFunc) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		map[bool]http.HandlerFunc{true: put, false: get}[r.Method == http.MethodPut](w, r)
	}
}

func withToken(header string) http.HandlerFunc {
	return byMethod(needing(header+"-ttl-seconds", "60", answer(200, "private")), needing(header, "private", answer(200, "i-0123456789abcdef0")))
}

func gcp() http.HandlerFunc {
	return needing("Metadata-Flavor", "Google", answer(200, "42", "Metadata-Flavor", "Google"))
}

func TestEachProviderIsAskedOneHarmlessThing(t *testing.T) {
	for name, test := range map[string]struct {
		handler   http.HandlerFunc
		contacted string
	}{
		"aws":                   {withToken("X-aws-ec2-metadata-token"), "169.254.169.254:80, PUT /latest/api/token, GET /latest/meta-data/instance-id"},
		"aws-ipv6":              {withToken("X-aws-ec2-metadata-token"), "[fd00:ec2::254]:80, PUT /latest/api/token, GET /latest/meta-data/instance-id"},
		"eks-pod-identity":      {nil, "169.254.170.23:80"},
		"eks-pod-identity-ipv6": {nil, "[fd00:ec2::23]:80"},
		"gcp":                   {gcp(), "metadata.google.internal, 203.0.113.1:80, GET /computeMetadata/v1/instance/id"},
		"azure":                 {needing("Metadata", "true", answer(200, "westeurope")), "169.254.169.254:80, GET /metadata/instance/compute/location"},
		"openstack":             {answer(200, "2012-08-10\nlatest"), "169.254.169.254:80, GET /openstack"},
		"oracle":                {needing("Authorization", "Bearer Oracle", answer(200, "ocid1.instance.a")), "169.254.169.254:80, GET /opc/v2/instance/id"},
		"alibaba":               {withToken("X-aliyun-ecs-metadata-token"), "100.100.100.200:80, PUT /latest/api/token, GET /2016-01-01/meta-data/instance-id"},
		"digitalocean":          {answer(200, "42"), "169.254.169.254:80, GET /metadata/v1/id"},
		"hetzner":               {answer(200, "42\n"), "169.254.169.254:80, GET /hetzner/v1/metadata/instance-id"},
	} {
		m := &mock{handler: test.handler}
		result := m.run(t, Config{Provider: name}, "", "")
		if got := strings.Join(m.contacted, ", "); got != test.contacted || len(result.Findings) > 0 || !result.Success {
			t.Errorf("%s: contacted %s, and found %+v", name, got, result.Summary)
		}
	}
}

func TestVerdicts(t *testing.T) {
	refuse := func(context.Context) error { return syscall.ECONNREFUSED }
	hopLimit := byMethod(hang, answer(401, ""))
	var calls atomic.Int32
	forSeconds := func(first, then error) func(context.Context) error {
		started := sync.OnceValue(time.Now)
		return func(context.Context) error {
			return map[bool]error{true: first, false: then}[time.Since(started()) < 5*time.Second]
		}
	}
	mentions := map[string][]string{
		"critical MetadataHopLimit/hop_limit":          {"never delivers its answer to the token request", "--http-put-response-hop-limit 2"},
		"critical MetadataBadResponse/sidecar":         {"sidecar answered status 502", "ServiceEntry"},
		"critical MetadataUnreachable/refused":         {"fails at the connect stage", "hostNetwork: true", "metadata.expect"},
		"critical MetadataBadResponse/forbidden":       {"answers status 403", "Enable the metadata service"},
		"warning MetadataWrongProvider/wrong_provider": {"and not as", "metadata.provider"},
		"warning MetadataExposed/answers":              {"meant to be blocked", "Restore what blocked it"},
	}
	for name, test := range map[string]struct {
		provider, expect, proxy string
		mock                    *mock
		want                    string
	}{
		"hop limit":              {"aws", "", "", &mock{handler: hopLimit}, "critical MetadataHopLimit/hop_limit"},
		"hop limit, v1 still on": {"aws", "", "", &mock{handler: byMethod(hang, answer(200, "i-0abc"))}, "warning MetadataHopLimit/hop_limit"},
		"everything hangs":       {"aws", "", "", &mock{handler: hang}, "critical MetadataUnreachable/no_answer"},
		"only v1":                {"aws", "", "", &mock{handler: byMethod(answer(405, ""), answer(200, "i-0abc"))}, ""},
		"disabled":               {"aws", "", "", &mock{handler: answer(403, "private")}, "critical MetadataBadResponse/forbidden"},
		"refused":                {"digitalocean", "", "", &mock{dialErr: refuse}, "critical MetadataUnreachable/refused"},
		"dropped":                {"gcp", "", "", &mock{dialErr: func(ctx context.Context) error { <-ctx.Done(); return ctx.Err() }}, "critical MetadataUnreachable/dropped"},
		"DNS":                    {"gcp", "", "", &mock{lookupErr: errors.New("no such host")}, "critical MetadataUnreachable/dns"},
		"throttled":              {"azure", "", "", &mock{handler: answer(429, "")}, "warning MetadataBadResponse/throttled"},
		"a sidecar":              {"aws", "", "", &mock{handler: answer(502, "", "Server", "envoy")}, "critical MetadataBadResponse/sidecar"},
		"an error that a sidecar relays": {"gcp", "", "", &mock{handler: answer(503, "", "Server", "envoy", "X-Envoy-Upstream-Service-Time", "2")},
			"critical MetadataBadResponse/bad_status"},
		"an answer that a sidecar relays": {"hetzner", "", "", &mock{handler: answer(200, "42", "Server", "envoy")}, ""},
		"a redirect":                      {"gcp", "", "", &mock{handler: answer(302, "", "Location", "http://elsewhere.example/")}, "critical MetadataBadResponse/bad_status"},
		"an endless answer": {"hetzner", "", "", &mock{handler: func(w http.ResponseWriter, r *http.Request) {
			for r.Context().Err() == nil {
				fmt.Fprint(w, "private")
			}
		}}, "warning MetadataWrongProvider/wrong_provider"},
		"comes and goes": {"gcp", "", "", &mock{handler: func(w http.ResponseWriter, r *http.Request) {
			[]http.HandlerFunc{hang, gcp()}[calls.Add(1)%2](w, r)
		}}, "warning MetadataUnreachable/metadata_server_unhealthy"},
		"proxy variables": {"gcp", "", "http://user:private@proxy.example:3128", &mock{handler: gcp()}, "warning MetadataUnreachable/proxied"},
		"OpenStack as AWS": {"aws", "", "", &mock{handler: func(w http.ResponseWriter, r *http.Request) {
			map[bool]http.HandlerFunc{true: answer(200, "i-0000001a"), false: answer(404, "")}[strings.HasPrefix(r.URL.Path, "/latest/meta-data/")](w, r)
		}}, "warning MetadataWrongProvider/wrong_provider"},
		"a page as Azure":        {"azure", "", "", &mock{handler: answer(200, "<html>private</html>")}, "warning MetadataWrongProvider/wrong_provider"},
		"blocked on purpose":     {"aws", "blocked", "", &mock{handler: hopLimit}, ""},
		"no longer blocked":      {"aws", "blocked", "", &mock{handler: withToken("X-aws-ec2-metadata-token")}, "warning MetadataExposed/answers"},
		"a token is enough":      {"aws", "blocked", "", &mock{handler: byMethod(answer(200, "private"), answer(429, ""))}, "warning MetadataExposed/answers"},
		"first seconds":          {"gcp", "", "", &mock{handler: gcp(), dialErr: forSeconds(syscall.ECONNREFUSED, nil)}, ""},
		"before its policy acts": {"gcp", "blocked", "", &mock{handler: gcp(), dialErr: forSeconds(nil, syscall.ECONNREFUSED)}, ""},
	} {
		t.Run(name, func(t *testing.T) {
			result := test.mock.run(t, Config{Provider: test.provider, Expect: test.expect, Endpoint: "http://mock.example:8080"}, "", test.proxy)
			result.Expect(test.want, mentions[test.want]...)
			if !result.Success || strings.Contains(result.String()+result.Scrape, "private") {
				t.Errorf("it failed, or quotes a token, body or password: %+v", result)
			}
			for _, contacted := range test.mock.contacted {
				if contacted != "mock.example" && contacted != "203.0.113.1:8080" && !strings.Contains(contacted, " /") {
					t.Errorf("with an endpoint set, it contacted %s", contacted)
				}
			}
		})
	}
}

func TestNoNameProvesNoBlock(t *testing.T) {
	m := &mock{lookupErr: errors.New("no such host")}
	if result := m.run(t, Config{Provider: "gcp", Expect: "blocked", Endpoint: "http://mock.example"}, "", ""); len(result.Unchecked) != 1 {
		t.Errorf("got %+v", result.Summary)
	}
}

func TestAnErrorProvesNoBlock(t *testing.T) {
	for server, gap := range map[string]string{"envoy": "metadata/not_probeable", "other": "metadata/error"} {
		m := &mock{handler: answer(502, "", "Server", server)}
		result := m.run(t, Config{Provider: "aws", Expect: "blocked", Endpoint: "http://203.0.113.1"}, "", "")
		if result.Expect("", "sidecar", "status 502").ExpectGaps(gap); strings.Contains(result.String(), "--metadata.endpoint") {
			t.Errorf("it asks for a flag that was given:\n%s", result)
		}
	}
}

func TestHopLimitIsFirstOfferedAsHardening(t *testing.T) {
	m := &mock{handler: byMethod(hang, answer(401, ""))}
	steps := m.run(t, Config{Provider: "aws", Endpoint: "http://203.0.113.1"}, "", "").Findings[0].Steps
	if !strings.Contains(steps[0].Text, "expect=blocked") || !steps[1].Alternative || !strings.Contains(steps[1].Text, "Auto Mode") {
		t.Errorf("got %s", steps)
	}
}

func TestAutoTriesOneProviderOrNone(t *testing.T) {
	for _, test := range []struct{ file, value, providerID, want string }{
		{"sys_vendor", "Hetzner\n", "aws:///a/i-1", "GET /hetzner/v1/metadata/instance-id"},
		{"sys_vendor", "QEMU", "digitalocean://1", "GET /metadata/v1/id"},
		{"chassis_asset_tag", "OpenTelekomCloud", "", "GET /openstack"},
		{"bios_version", "4.11.amazon", "", "PUT /latest/api/tokenGET /latest/meta-data/instance-id"},
		{"bios_version", "4.11", "", ""},
		{"sys_vendor", "QEMU", "kind://docker/a/b", ""},
	} {
		folder := t.TempDir()
		if err := os.WriteFile(filepath.Join(folder, test.file), []byte(test.value), 0o600); err != nil {
			t.Fatal(err)
		}
		m := &mock{handler: answer(200, "42")}
		result := m.run(t, Config{Provider: auto, DMIPath: folder, Endpoint: "http://203.0.113.1"}, test.providerID, "")
		if got := strings.TrimPrefix(strings.Join(m.contacted, ""), "203.0.113.1:80"); got != test.want || (len(m.contacted) == 0) != (len(result.Unchecked) == 1) {
			t.Errorf("%+v: contacted %q, with unchecked %v", test, m.contacted, result.Unchecked)
		}
	}
}

func TestReportAndScrape(t *testing.T) {
	m := &mock{handler: byMethod(hang, answer(401, ""))}
	m.run(t, Config{Provider: "aws", Endpoint: "http://mock.example:8080"}, "", "").Golden("hop-limit")
}

// Programs outside this module can name no cluster, so they pass none.
func TestNewNeedsNoCluster(t *testing.T) {
	collector, err := New(Config{Provider: "AUTO", DMIPath: t.TempDir(), Endpoint: "http://127.0.0.1:1"}, nil)
	if err != nil {
		t.Fatal(err)
	}
	collectortest.New(t, collector).Round().Expect("").ExpectGaps("metadata/not_configured")
	for _, config := range []Config{{Provider: "mainframe"}, {Provider: "gcp", Endpoint: "127.0.0.1:80"}} {
		if _, err := New(config, nil); err == nil {
			t.Errorf("%+v was accepted", config)
		}
	}
}
