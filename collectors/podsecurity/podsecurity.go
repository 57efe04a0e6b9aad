// Package podsecurity finds workloads that Pod Security refuses, will refuse, or
// confines so that they cannot run.
package podsecurity

import (
	"context"
	"errors"

	"k8s.io/pod-security-admission/api"

	"github.com/blindspotexporter/blindspot-exporter/collectors"
	"github.com/blindspotexporter/blindspot-exporter/internal/metric"
	"github.com/blindspotexporter/blindspot-exporter/internal/source/kube"
)

// Config tunes the collector.
type Config struct {
	// ReadLogs allows reading the previous log of a confined container that crash-loops.
	ReadLogs bool
}

type collector struct {
	config    Config
	cluster   *kube.Cluster
	lastWords *lastWords
}

// New returns the podsecurity collector.
func New(config Config, cluster *kube.Cluster) collectors.Collector {
	return &collector{config: config, cluster: cluster, lastWords: &lastWords{enabled: config.ReadLogs, readLog: cluster.PreviousLog}}
}

func (*collector) Name() string { return "podsecurity" }

// observation is the cluster as the checks see it.
type observation struct {
	enforced map[string]api.LevelVersion
	pods     []*kube.Pod
	owners   kube.Owners
}

func (c *collector) Collect(ctx context.Context, round *collectors.Round) {
	if !round.Fresh(c.cluster.Ping(ctx)) {
		return
	}
	namespaces, namespacesErr := c.cluster.Namespaces.Read(ctx)
	pods, podsErr := c.cluster.Pods.Read(ctx)
	workloads, workloadsErr := c.cluster.Workloads.Read(ctx)
	round.Usable(errors.Join(namespacesErr, workloadsErr))
	if !round.Usable(podsErr) {
		return
	}
	round.Checked()

	o := &observation{enforced: map[string]api.LevelVersion{}, pods: pods, owners: kube.NewOwners(workloads)}
	privileged := api.LevelVersion{Level: api.LevelPrivileged, Version: api.LatestVersion()}
	for _, namespace := range namespaces {
		policy, _ := api.PolicyToEvaluate(namespace.Labels, api.Policy{Enforce: privileged})
		o.enforced[namespace.Name] = policy.Enforce
		round.Samples.Add(enforcedMetric, 1, namespace.Name, string(policy.Enforce.Level), policy.Enforce.Version.String())
	}
	crashes := confinedCrashes(o)
	round.Usable(c.lastWords.fill(ctx, crashes))
	round.Report(checkCrashes(crashes)...)
}

const enforcedMetric = "blindspot_podsecurity_enforced_level_info"

func (*collector) Metrics() []metric.Family {
	return []metric.Family{
		{Name: enforcedMetric, Help: "The Pod Security level that a namespace enforces.", Labels: []string{"namespace", "level", "version"}},
	}
}
