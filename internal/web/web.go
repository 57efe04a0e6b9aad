// Package web serves the latest snapshot: as metrics, as JSON and as pages.
package web

import (
	"crypto/rand"
	"fmt"
	"html/template"
	"log/slog"
	"net/http"
	"net/netip"
	"regexp"
	"strings"
	"time"

	"github.com/blindspotexporter/blindspot-exporter/collectors"
	"github.com/blindspotexporter/blindspot-exporter/internal/finding"
	"github.com/blindspotexporter/blindspot-exporter/internal/history"
	"github.com/blindspotexporter/blindspot-exporter/internal/report"
)

// Options configure the routes.
type Options struct {
	MetricsPath string
	// LocalFindings keeps the pages and the JSON from a host's network, where no NetworkPolicy guards them.
	LocalFindings bool
	// AddOthers, if set, adds the findings of other instances to the pages and the JSON.
	AddOthers func(*finding.Summary) finding.Summary
	// History, if set, answers for the findings from before a restart that cannot be confirmed yet.
	History *history.History
	Logger  *slog.Logger
}

// site serves the routes that show findings.
type site struct {
	Options
	runner    *collectors.Runner
	templates *template.Template
}

// NewHandler returns the exporter's routes.
func NewHandler(runner *collectors.Runner, options Options) (*http.ServeMux, error) {
	s, health := site{options, runner, newTemplates()}, NewHealthHandler(runner)
	routes := map[string]http.HandlerFunc{"/{$}": s.statusPage, "/findings/{id}": s.findingPage, "/api/v1/findings": s.findings}
	if options.LocalFindings {
		for path, handler := range routes {
			routes[path] = onlyLoopback(handler)
		}
	}
	routes["/-/healthy"], routes["/-/ready"] = health.ServeHTTP, health.ServeHTTP
	if path := options.MetricsPath; routes[path] != nil || !regexp.MustCompile(`^(/[\w-][\w.-]*)+$`).MatchString(path) {
		return nil, fmt.Errorf("--web.telemetry-path=%q is not a free path such as /metrics", path)
	}
	routes[options.MetricsPath] = metricsHandler(runner, options.Logger)

	mux := http.NewServeMux()
	for path, handler := range routes {
		mux.Handle("GET "+path, handler)
	}
	return mux, nil
}

func (s site) summary(snapshot *collectors.Snapshot) finding.Summary {
	if s.AddOthers == nil {
		return snapshot.Summary
	}
	return s.AddOthers(&snapshot.Summary)
}

func (s site) findings(w http.ResponseWriter, r *http.Request) {
	w.Header().Set("Content-Type", "application/json")
	f, summary := filterOf(r.URL.Query()), s.summary(s.runner.Snapshot())
	summary.Unchecked = f.gaps(summary.Unchecked)
	_ = report.FilteredJSON(w, summary, f.shows) // the client has gone
}

func (s site) statusPage(w http.ResponseWriter, r *http.Request) {
	snapshot := s.runner.Snapshot()
	p := newPage(snapshot, s.summary(snapshot), filterOf(r.URL.Query()), time.Now())
	p.frame = s.newFrame(w, snapshot.Cluster, "./")
	s.logUnsent(s.templates.ExecuteTemplate(w, "status.html", p))
}

func (s site) findingPage(w http.ResponseWriter, r *http.Request) {
	summary := s.summary(s.runner.Snapshot())
	p := findingPage{frame: s.newFrame(w, summary.Cluster, "../"), Instances: summary.Instances}
	id := strings.ToLower(r.PathValue("id"))
	f, known := summary.ByID(id)
	if !known && s.History != nil {
		f, known = s.History.Unconfirmed(id)
	}
	if known {
		p.Finding, p.Runbook = &f, runbookOf(f.Reason)
	} else {
		w.WriteHeader(http.StatusNotFound)
	}
	s.logUnsent(s.templates.ExecuteTemplate(w, "finding.html", p))
}

// newFrame also sets the headers. Links are relative, so that the pages work behind a proxy's prefix.
func (s site) newFrame(w http.ResponseWriter, cluster, root string) frame {
	f := frame{Cluster: cluster, Root: root, MetricsPath: strings.TrimPrefix(s.MetricsPath, "/"), Nonce: rand.Text()}
	w.Header().Set("Content-Type", "text/html; charset=utf-8")
	w.Header().Set("Content-Security-Policy", fmt.Sprintf("default-src 'none'; form-action 'self'; style-src 'nonce-%s'; script-src 'nonce-%[1]s'", f.Nonce))
	return f
}

func (s site) logUnsent(err error) {
	if err != nil {
		s.Logger.Debug("Could not send a page", "err", err)
	}
}

func onlyLoopback(next http.HandlerFunc) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		if client, err := netip.ParseAddrPort(r.RemoteAddr); err != nil || !client.Addr().IsLoopback() {
			http.Error(w, "This instance shows its findings only on loopback. Use kubectl port-forward.", http.StatusForbidden)
			return
		}
		next(w, r)
	}
}

// NewHealthHandler returns the two routes for probes. Liveness never depends on the cluster.
func NewHealthHandler(runner *collectors.Runner) *http.ServeMux {
	mux := http.NewServeMux()
	mux.HandleFunc("GET /-/healthy", func(w http.ResponseWriter, _ *http.Request) { fmt.Fprintln(w, "Healthy") })
	mux.HandleFunc("GET /-/ready", func(w http.ResponseWriter, _ *http.Request) {
		if !runner.Snapshot().Ready() {
			http.Error(w, "Not every collector has finished a round yet", http.StatusServiceUnavailable)
			return
		}
		fmt.Fprintln(w, "Ready")
	})
	return mux
}
