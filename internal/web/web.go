// Package web serves the latest snapshot: as metrics, as JSON and as a page.
package web

import (
	"crypto/rand"
	"fmt"
	"log/slog"
	"net/http"
	"regexp"
	"time"

	"github.com/blindspotexporter/blindspot-exporter/collectors"
	"github.com/blindspotexporter/blindspot-exporter/internal/report"
)

// NewHandler returns the exporter's routes.
func NewHandler(runner *collectors.Runner, metricsPath string, logger *slog.Logger) (*http.ServeMux, error) {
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
