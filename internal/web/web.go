// Package web serves the latest snapshot: as metrics, as JSON and as a page.
package web

import (
	"crypto/rand"
	"fmt"
	"log/slog"
	"net/http"
	"net/netip"
	"regexp"
	"time"

	"github.com/blindspotexporter/blindspot-exporter/collectors"
	"github.com/blindspotexporter/blindspot-exporter/internal/report"
)

// Options configure the routes.
type Options struct {
	MetricsPath string
	// LocalFindings keeps the page and the JSON from a host's network, where no NetworkPolicy guards them.
	LocalFindings bool
	Logger        *slog.Logger
}

// NewHandler returns the exporter's routes.
func NewHandler(runner *collectors.Runner, options Options) (*http.ServeMux, error) {
	metricsPath, logger := options.MetricsPath, options.Logger
	status, health := newPageTemplate(), NewHealthHandler(runner)
	routes := map[string]http.HandlerFunc{
		"/-/healthy": health.ServeHTTP,
		"/-/ready":   health.ServeHTTP,
		"/api/v1/findings": func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Content-Type", "application/json")
			_ = report.JSON(w, runner.Snapshot().Summary) // the client has gone
		},
		"/{$}": func(w http.ResponseWriter, _ *http.Request) {
			p := newPage(runner.Snapshot(), time.Now())
			p.MetricsPath, p.Nonce = metricsPath, rand.Text()
			w.Header().Set("Content-Type", "text/html; charset=utf-8")
			w.Header().Set("Content-Security-Policy", fmt.Sprintf("default-src 'none'; style-src 'nonce-%s'; script-src 'nonce-%[1]s'", p.Nonce))
			if err := status.Execute(w, p); err != nil {
				logger.Debug("Could not send the status page", "err", err)
			}
		},
	}
	if options.LocalFindings {
		for _, path := range []string{"/{$}", "/api/v1/findings"} {
			routes[path] = onlyLoopback(routes[path])
		}
	}
	if routes[metricsPath] != nil || !regexp.MustCompile(`^(/[\w-][\w.-]*)+$`).MatchString(metricsPath) {
		return nil, fmt.Errorf("--web.telemetry-path=%q is not a free path such as /metrics", metricsPath)
	}
	routes[metricsPath] = metricsHandler(runner, logger)

	mux := http.NewServeMux()
	for path, handler := range routes {
		mux.Handle("GET "+path, handler)
	}
	return mux, nil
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
func NewHealthHandler(runner *collectors.Runner) http.Handler {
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
