package app

import (
	"context"
	"errors"
	"io"
	"log/slog"
	"os"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/prometheus/common/version"

	"github.com/blindspotexporter/blindspot-exporter/collectors"
	"github.com/blindspotexporter/blindspot-exporter/collectors/certificate"
	"github.com/blindspotexporter/blindspot-exporter/collectors/metadata"
	"github.com/blindspotexporter/blindspot-exporter/collectors/podsecurity"
	"github.com/blindspotexporter/blindspot-exporter/collectors/rbac"
	"github.com/blindspotexporter/blindspot-exporter/collectors/webhook"
	"github.com/blindspotexporter/blindspot-exporter/internal/history"
	"github.com/blindspotexporter/blindspot-exporter/internal/metric"
	"github.com/blindspotexporter/blindspot-exporter/internal/source"
	"github.com/blindspotexporter/blindspot-exporter/internal/source/apiserver"
	"github.com/blindspotexporter/blindspot-exporter/internal/source/audit"
	"github.com/blindspotexporter/blindspot-exporter/internal/source/objects"
	"github.com/blindspotexporter/blindspot-exporter/internal/source/served"
	"github.com/blindspotexporter/blindspot-exporter/internal/state"
	"github.com/blindspotexporter/blindspot-exporter/internal/text"
)

// sources are shared by the collectors. None does anything until it is read.
type sources struct {
	cluster *source.Cluster
	audit   *audit.Stream
	tls     *served.Prober
	state   state.Store
	history history.Store
	version func() string
}

type definition struct {
	name      string
	byDefault bool
	build     func(*config, sources) (collectors.Collector, error)
}

// definitions lists every collector.
func definitions() []definition {
	return []definition{
		{"webhook", true, func(c *config, s sources) (collectors.Collector, error) {
			c.webhook.DryRun, c.webhook.OneRound, c.webhook.Interval = c.dryRun.or(c.check), c.check, c.runner.Interval
			return webhook.New(c.webhook, s.cluster, s.tls, s.audit), nil
		}},
		{"certificate", true, func(c *config, s sources) (collectors.Collector, error) {
			for _, path := range c.passwordFiles {
				password, err := readSecret(path)
				if err != nil {
					return nil, err
				}
				c.certificate.Passwords = append(c.certificate.Passwords, password)
			}
			c.runner.CopyLabels = c.certificate.CopyLabels
			if names := metric.CopiedLabelNames(c.runner.CopyLabels); len(slices.Compact(slices.Sorted(slices.Values(names)))) < len(names) {
				return nil, errors.New("two --certificate.copy-label keys give the same label name")
			}
			return certificate.New(c.certificate, s.cluster, s.tls, s.state)
		}},
		{"rbac", true, func(c *config, s sources) (collectors.Collector, error) {
			c.rbac.WholeLog, c.rbac.Interval, c.rbac.ReadLogs = c.check, c.runner.Interval, c.searchLogs.or(c.check)
			return rbac.New(c.rbac, s.cluster, s.audit)
		}},
		{"metadata", false, func(c *config, s sources) (collectors.Collector, error) {
			c.metadata.OneRound = c.check
			return metadata.New(c.metadata, s.cluster)
		}},
		{"podsecurity", true, func(c *config, s sources) (collectors.Collector, error) {
			c.podsecurity.ReadLogs = c.readLogs.or(c.check)
			return podsecurity.New(c.podsecurity, s.cluster, s.audit)
		}},
	}
}

func (c *config) sources(ctx context.Context, stdin io.Reader, logger *slog.Logger) (sources, error) {
	interval := c.runner.Interval
	c.cluster.Interval, c.cluster.Logger, c.cluster.UserAgent = interval, logger, program+"/"+version.Version
	c.audit.Interval, c.audit.Logger, c.audit.Stdin, c.audit.Follow = interval, logger, stdin, !c.check
	// serve can do with a gap until the next round. check has no next round.
	patience := min(10*time.Second, c.runner.Timeout/2)
	if c.check {
		patience = c.runner.Timeout / 2
	}
	c.audit.Patience = patience
	client := apiserver.New(c.cluster)
	cache := objects.NewCache(ctx, client, objects.Options{Patience: patience, Logger: logger})
	s := sources{cluster: &source.Cluster{Cache: cache, API: client}, tls: served.NewProber(c.probeTimeout, min(interval/4, 5*time.Second))}
	s.version = client.Version
	var err error
	s.audit, err = audit.New(ctx, c.audit)
	switch {
	case err != nil:
		return s, err
	case c.stateFile != "" && c.stateConfigMap != "":
		return s, errors.New("choose one of --state.file and --state.configmap")
	case c.stateFile != "":
		s.state, s.history = state.File{Path: c.stateFile}, state.HistoryFile{Beside: c.stateFile}
	case c.stateConfigMap != "":
		namespace, name := path.Split(c.stateConfigMap)
		api := apiserver.ConfigMaps{Client: client, Namespace: strings.TrimSuffix(namespace, "/")}
		s.state, s.history = &state.ConfigMap{API: api, Name: name, Every: c.stateInterval}, state.HistoryConfigMap{API: api, Beside: name}
	}
	return s, nil
}

// readSecret returns a file's one line, however it was saved.
func readSecret(path string) (string, error) {
	content, err := os.ReadFile(path)
	return strings.TrimRight(string(text.Decode(content)), "\r\n"), err
}

func (c *config) collectors(s sources) (enabled []collectors.Collector, err error) {
	for _, d := range definitions() {
		if !c.enabled[d.name].or(d.byDefault && !c.disableDefaults) {
			continue
		}
		collector, err := d.build(c, s)
		if err != nil {
			return nil, err
		}
		enabled = append(enabled, collector)
	}
	if len(enabled) == 0 {
		return nil, errors.New("no collector is enabled; add --collector.NAME")
	}
	if c.metadata.Provider+c.metadata.Endpoint != "" && !c.enabled["metadata"].given {
		return nil, errors.New("the --metadata flags take effect only with --collector.metadata")
	}
	return enabled, nil
}
