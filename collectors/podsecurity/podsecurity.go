// Package podsecurity finds workloads that Pod Security refuses, will refuse, or
// confines so that they cannot run. Findings are for the owning workload, not for pods.
package podsecurity

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"

	"k8s.io/pod-security-admission/api"

	"github.com/blindspotexporter/blindspot-exporter/collectors"
	"github.com/blindspotexporter/blindspot-exporter/internal/facts"
	"github.com/blindspotexporter/blindspot-exporter/internal/source"
	"github.com/blindspotexporter/blindspot-exporter/internal/source/audit"
	"github.com/blindspotexporter/blindspot-exporter/internal/source/objects"
)

// Config tunes the collector. No API shows a cluster's defaults and exemptions, so it states them.
type Config struct {
	// ReadLogs allows reading the log of a confined container that crash-loops.
	ReadLogs bool
	// DefaultEnforce is LEVEL[:VERSION] for namespaces without a label.
	DefaultEnforce                         string
	ExemptNamespaces, ExemptRuntimeClasses []string
}

type collector struct {
	config     Config
	defaults   api.LevelVersion
	cluster    *source.Cluster
	audit      *audit.Stream
	events     *objects.Watch[facts.Event]
	evaluator  *evaluator
	rejections *rejections
	logs       *logReader
}

// New returns the podsecurity collector, or says what is wrong with the configuration.
func New(config Config, cluster *source.Cluster, stream *audit.Stream) (collectors.Collector, error) {
	level, version, _ := strings.Cut(strings.ToLower(config.DefaultEnforce), ":")
	parsedLevel, levelErr := api.ParseLevel(level)
	parsedVersion, versionErr := api.ParseVersion(cmp.Or(version, api.VersionLatest))
	if err := cmp.Or(levelErr, versionErr); err != nil {
		return nil, fmt.Errorf("--podsecurity.default-enforce: %w", err)
	}
	c := &collector{
		config: config, defaults: api.LevelVersion{Level: parsedLevel, Version: parsedVersion}, cluster: cluster, audit: stream, events: cluster.WatchEvents("PodSecurity", "security context constraint"),
		evaluator: &evaluator{}, rejections: newRejections(), logs: &logReader{enabled: config.ReadLogs, readLog: cluster.CrashLog},
	}
	stream.Subscribe(c.rejections.audit)
	return c, nil
}

func (*collector) Name() string { return "podsecurity" }

func (c *collector) Collect(ctx context.Context, round *collectors.Round) {
	if !round.Fresh(c.cluster.Ping(ctx)) {
		return
	}
	round.Usable(c.audit.CatchUp(ctx))
	// Events first: the pods that are read after them may already disprove them.
	events, eventsErr := c.events.Read(ctx)
	namespaces, namespacesErr := c.cluster.Namespaces.Read(ctx)
	workloads, workloadsErr := c.cluster.Workloads.Read(ctx)
	pods, podsErr := c.cluster.Pods.Read(ctx)
	failed, failedErr := c.cluster.FailedJobPods.Read(ctx)
	round.Usable(errors.Join(eventsErr, namespacesErr, workloadsErr, failedErr))
	if !round.Usable(podsErr) || !round.Fresh(c.evaluator.begin(c.cluster.MinorVersion())) {
		return
	}
	round.Checked()

	o := observe(c.config, c.defaults, namespaces, workloads, pods, c.evaluator.evaluate)
	o.addFailed(failed, round.Now)
	round.Report(checkRejected(o, c.rejections.current(o, events, round.Now))...)
	round.Report(checkWillReject(o)...)
	round.Report(checkRootImages(o)...)
	crashes := confinedCrashes(o, round.Now)
	round.Usable(c.logs.fill(ctx, crashes))
	round.Report(checkCrashes(crashes)...)
	measure(round.Samples, o)
}
