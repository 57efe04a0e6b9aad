package web

import (
	"bufio"
	"io"
	"log/slog"
	"net/http"
	"strings"
	"sync"

	"github.com/klauspost/compress/gzip"
	"github.com/prometheus/client_golang/prometheus"
	promcollectors "github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/collectors/version"
	"github.com/prometheus/common/expfmt"

	"github.com/blindspotexporter/blindspot-exporter/collectors"
)

// metricsHandler streams the snapshot, so that a scrape holds no copy of it, and
// then the process's own metrics.
func metricsHandler(runner *collectors.Runner, logger *slog.Logger) http.HandlerFunc {
	registry := prometheus.NewRegistry()
	registry.MustRegister(version.NewCollector("blindspot_exporter"), promcollectors.NewGoCollector(), promcollectors.NewProcessCollector(promcollectors.ProcessCollectorOpts{}))
	compressors := sync.Pool{}
	return func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Type", string(expfmt.NewFormat(expfmt.TypeTextPlain)))
		w.Header().Set("Vary", "Accept-Encoding")
		var out io.Writer = w
		if strings.Contains(r.Header.Get("Accept-Encoding"), "gzip") {
			w.Header().Set("Content-Encoding", "gzip")
			compressor, reused := compressors.Get().(*gzip.Writer)
			if !reused {
				compressor, _ = gzip.NewWriterLevel(w, gzip.BestSpeed)
			}
			compressor.Reset(w)
			defer compressors.Put(compressor)
			defer compressor.Close()
			out = compressor
		}
		buffered := bufio.NewWriterSize(out, 32<<10)
		defer buffered.Flush()
		runner.WriteMetrics(buffered)
		families, err := registry.Gather()
		if err != nil {
			logger.Error("Could not gather the process's metrics", "err", err)
		}
		for _, family := range families {
			_, _ = expfmt.MetricFamilyToText(buffered, family) // the scraper has gone
		}
	}
}
