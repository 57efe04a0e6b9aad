package app

import (
	"context"
	"log/slog"
	"net/http"
	"net/http/pprof"
	"sync"
	"time"

	"github.com/prometheus/common/version"
	toolkit "github.com/prometheus/exporter-toolkit/web"

	"github.com/blindspotexporter/blindspot-exporter/collectors"
	"github.com/blindspotexporter/blindspot-exporter/internal/web"
)

const shutdownGrace = 5 * time.Second

func serve(ctx context.Context, runner *collectors.Runner, c *config, logger *slog.Logger) error {
	handler, err := web.NewHandler(runner, web.Options{MetricsPath: c.metricsPath, LocalFindings: c.localFindings, Logger: logger})
	if err != nil {
		return err
	}
	if c.pprof {
		handler.HandleFunc("GET /debug/pprof/", pprof.Index)
		handler.HandleFunc("GET /debug/pprof/profile", pprof.Profile)
	}
	logger.Info("Starting "+program, "version", version.Info(), "build_context", version.BuildContext())
	server := &http.Server{Handler: handler, ReadHeaderTimeout: 10 * time.Second, WriteTimeout: time.Minute, IdleTimeout: 5 * time.Minute}
	failed := make(chan error, 2)
	go func() { failed <- toolkit.ListenAndServe(server, c.web, logger) }()
	if c.healthAddress != "" {
		health := &http.Server{Addr: c.healthAddress, Handler: web.NewHealthHandler(runner), ReadTimeout: 10 * time.Second, WriteTimeout: 10 * time.Second}
		defer health.Close()
		go func() { failed <- health.ListenAndServe() }()
	}

	ctx, stop := context.WithCancel(ctx)
	var running sync.WaitGroup
	defer running.Wait()
	defer stop()
	running.Go(func() { runner.Run(ctx) })

	select {
	case err := <-failed:
		return err
	case <-ctx.Done():
	}
	logger.Info("Shutting down")
	grace, cancel := context.WithTimeout(context.WithoutCancel(ctx), shutdownGrace)
	defer cancel()
	if server.Shutdown(grace) != nil {
		return server.Close()
	}
	return nil
}
