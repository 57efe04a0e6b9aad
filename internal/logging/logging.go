// Package logging sends slog and klog to one go-kit logger.
package logging

import (
	"io"
	"log/slog"

	"github.com/go-kit/log"
	sloggokit "github.com/tjhop/slog-gokit"
	"k8s.io/klog/v2"
)

// New returns a logger that writes "logfmt" or "json" lines to w.
func New(w io.Writer, format string, level slog.Level) *slog.Logger {
	backend := log.NewLogfmtLogger(log.NewSyncWriter(w))
	if format == "json" {
		backend = log.NewJSONLogger(log.NewSyncWriter(w))
	}
	return slog.New(sloggokit.NewGoKitHandler(backend, level))
}

// CaptureLibraries makes client-go and the standard library log through logger.
// Call it before any client starts.
func CaptureLibraries(logger *slog.Logger) {
	slog.SetDefault(logger)
	klog.SetSlogLogger(logger)
}
