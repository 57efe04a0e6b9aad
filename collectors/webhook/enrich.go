package webhook

import (
	"context"
	"errors"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/labels"

	"github.com/blindspotexporter/blindspot-exporter/collectors"
	"github.com/blindspotexporter/blindspot-exporter/internal/facts"
)

// addTraffic adds what real calls suffered, and reports whether the API server's metrics could be read.
func (c *collector) addTraffic(ctx context.Context, round *collectors.Round, observations []*observation) bool {
	if len(observations) == 0 {
		return false
	}
	round.Usable(c.audit.CatchUp(ctx))
	events, err := c.events.Read(ctx)
	round.Usable(err)
	complaints := c.complaints.recent(events, round.Now)
	for _, o := range observations {
		o.complaint = complaints[o.hook.Mention]
	}

	sample, err := c.cluster.Metrics(ctx, time.Now())
	if !round.Fresh(err) {
		return false
	}
	if increase, ok := c.increases.Add(sample); ok {
		for _, o := range observations {
			o.history.record(callsOf(o.hook, increase))
		}
	}
	return true
}

// addPods adds the labels of the pods that a deadlock would block, and the owners
// of those that do not answer. Most clusters need neither, and then pods are not watched.
func (c *collector) addPods(ctx context.Context, round *collectors.Round, observations []*observation, cluster *surroundings) {
	guards := map[string][]*observation{}
	cluster.owners = map[facts.Ref]facts.Ref{}
	for _, o := range observations {
		if guardsPods(o.hook) && len(o.backend.Selector) > 0 {
			cluster.guards, guards[o.backend.Namespace] = append(cluster.guards, o), append(guards[o.backend.Namespace], o)
		}
		if checkReachable(o).cause == someEndpoints {
			for _, p := range o.probes {
				cluster.owners[o.podRef(p)] = facts.Ref{}
			}
		}
	}
	if len(guards)+len(cluster.owners) == 0 {
		return
	}
	pods, podsErr := c.cluster.Pods.Read(ctx)
	workloads, workloadsErr := c.cluster.Workloads.Read(ctx)
	round.Usable(errors.Join(podsErr, workloadsErr))

	offer := func(namespace string, podLabels facts.Labels) {
		for _, o := range guards[namespace] {
			if set := podLabels.Set(); labels.SelectorFromSet(o.backend.Selector).Matches(set) {
				o.podLabels = append(o.podLabels, set)
			}
		}
	}
	owners := facts.NewOwners(workloads)
	for _, pod := range pods {
		offer(pod.Namespace, pod.Labels)
		ref := facts.Ref{Kind: "Pod", Namespace: pod.Namespace, Name: pod.Name}
		if _, wanted := cluster.owners[ref]; wanted && pod.Owner != ref {
			cluster.owners[ref] = owners.Top(pod.Owner)
		}
	}
	for _, workload := range workloads {
		offer(workload.Namespace, workload.Labels)
	}
}

func (o *observation) podRef(p probe) facts.Ref {
	return facts.Ref{Kind: "Pod", Namespace: o.backend.Namespace, Name: p.Pod}
}

// addCloud looks at one Node, once, when a firewall may need a rule. Without it the fix is only less specific.
func (c *collector) addCloud(ctx context.Context, observations []*observation, cluster *surroundings) {
	if c.providerID == nil && slices.ContainsFunc(observations, func(o *observation) bool { return o.probes.count(probe.failsAPIServer)+o.complaint.count > 0 }) {
		if id, err := c.cluster.ProviderID(ctx, ""); err == nil {
			c.providerID = &id
		}
	}
	if c.providerID != nil {
		cluster.providerID = *c.providerID
	}
}
