// Package web serves the latest snapshot: as metrics, as JSON and as a page.
package web

import (
	"fmt"
	"log/slog"
	"net/http"
	"regexp"

	"github.com/prometheus/client_golang/prometheus"
	promcollectors "github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/collectors/version"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/blindspotexporter/blindspot-exporter/collectors"
	"github.com/blindspotexporter/blindspot-exporter/internal/report"
)

// NewHandler returns the exporter's routes.
func NewHandler(runner *collectors.Runner, metricsPath string, logger *slog.Logger) (http.Handler, error) {
	routes := map[string]http.HandlerFunc{
		"/-/healthy": func(w http.ResponseWriter, _ *http.Request) { fmt.Fprintln(w, "Healthy") },
		"/-/ready": func(w http.ResponseWriter, _ *http.Request) {
			if !runner.Snapshot().Ready() {
				http.Error(w, "Not every collector has finished a round yet", http.StatusServiceUnavailable)
				return
			}
			fmt.Fprintln(w, "Ready")
		},
		"/api/v1/findings": func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Content-Type", "application/json")
			_ = report.JSON(w, runner.Snapshot().Summary) // the client has gone
		},
		"/{$}": func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Content-Type", "text/plain; charset=utf-8")
			w.Header().Set("X-Content-Type-Options", "nosniff")
			_ = report.Text(w, runner.Snapshot().Summary, report.Style{Width: 110})
		},
	}
	if routes[metricsPath] != nil || !regexp.MustCompile(`^(/[\w-][\w.-]*)+$`).MatchString(metricsPath) {
		return nil, fmt.Errorf("--web.telemetry-path=%q is not a free path such as /metrics", metricsPath)
	}
	registry := prometheus.NewRegistry()
	registry.MustRegister(runner, version.NewCollector("blindspot_exporter"),
		promcollectors.NewGoCollector(), promcollectors.NewProcessCollector(promcollectors.ProcessCollectorOpts{}))
	routes[metricsPath] = promhttp.HandlerFor(registry, promhttp.HandlerOpts{
		ErrorLog: slog.NewLogLogger(logger.Handler(), slog.LevelError), ErrorHandling: promhttp.ContinueOnError,
	}).ServeHTTP

	mux := http.NewServeMux()
	for path, handler := range routes {
		mux.Handle("GET "+path, handler)
	}
	return mux, nil
}
