package rbac

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/blindspotexporter/blindspot-exporter/internal/facts"
	"github.com/blindspotexporter/blindspot-exporter/internal/finding"
)

// searchState decides when serve reads logs.
type searchState struct {
	// growths is the counter's, at the last search.
	growths int
	// searched and probed are zero when the next is not to wait.
	searched, probed time.Time
	podsCounted      time.Time
}

// searchEvery is the time between searches, in loop durations.
const searchEvery = 5

// attribute stands in for an audit log: it adds the refusals that pods log, and what is left unexplained of the counter.
func (ob *observer) attribute(ctx context.Context, o *observation) {
	quoted, c := o.refusals, &ob.counter
	switch {
	case !ob.config.ReadLogs:
	case ob.config.WholeLog:
		ob.searchOnce(ctx, o, quoted)
	default:
		if ob.searchDue(o.now) {
			ob.search(ctx, o)
		}
		ob.follow(ctx, o, quoted)
		ob.countNewPods(ctx, o)
	}
	if c.streak.explainedBy(o.refusals) {
		c.streak = streak{}
	}
	o.search = ob.logs.result
	gaps := []error{o.search.forbidden}
	if c.steady(ob.config) {
		o.unattributed = c.streak
		// A kubelet that is down is no gap while nothing needs to be found.
		gaps = append(gaps, o.search.failed)
		if !ob.config.ReadLogs {
			gaps = append(gaps, &finding.Gap{Source: "pods/log", Cause: finding.Disabled,
				Fix: "Requests keep being refused, and pods' logs may say whose. Pass --rbac.logs, or set the chart's logs.enabled."})
		}
	}
	if finding.IsGap(o.search.failed, finding.NotCollected) {
		gaps = append(gaps, o.search.failed)
	} else if ob.config.WholeLog && o.search.read < o.search.containers && o.search.forbidden == nil && !c.neverRefused() {
		gaps = append(gaps, &finding.Gap{Source: "pods/log", Cause: finding.NotProbeable, Fix: fmt.Sprintf(
			"Only %d of %d containers' logs could be searched for refusals. An audit log shows them all.", o.search.read, o.search.containers)})
	}
	for _, gap := range gaps {
		if gap != nil {
			o.logs = append(o.logs, facts.ReadPart(finding.InCluster("pods/log", "search"), o.now, gap))
		}
	}
}

// searchOnce is check's. It looks first, which is quicker than waiting for the counter to grow.
func (ob *observer) searchOnce(ctx context.Context, o *observation, quoted []refusal) {
	c := &ob.counter
	c.sample(ctx, o.now.Add(-ob.config.Interval))
	defer func() { o.counter = c.fact(o.now).Readings }()
	ob.search(ctx, o)
	ob.follow(ctx, o, quoted)
	if c.blind() || c.neverRefused() || slices.ContainsFunc(o.refusals, loopsInLog) {
		return
	}
	justRefused := func(r refusal) bool { return o.now.Sub(r.last) < ob.config.LoopDuration && !r.nowAllowed }
	patient := refusesOften(c.latest, ob.config.LoopDuration) || slices.ContainsFunc(o.refusals, justRefused) ||
		ob.logs.result.containers > searchContainers || len(ob.logs.result.suspects) > 0
	watching, cancel := leaving(ctx, 2*timeInAll)
	defer cancel()
	if c.watch(watching, ob.config, patient); c.steady(ob.config) {
		// A young loop has grown meanwhile, and a large cluster has logs that were not yet read.
		searching, cancel := leaving(ctx, timeInAll/3)
		defer cancel()
		ob.search(searching, o)
		ob.follow(searching, o, quoted)
		ob.countNewPods(searching, o)
	}
}

// leaving returns a context that ends early enough for the rest of the round, since one that times out reports nothing.
func leaving(ctx context.Context, reserve time.Duration) (context.Context, context.CancelFunc) {
	deadline, ok := ctx.Deadline()
	if !ok {
		return context.WithCancel(ctx)
	}
	return context.WithDeadline(ctx, deadline.Add(-min(reserve, time.Until(deadline)/2)))
}

func (ob *observer) searchDue(now time.Time) bool {
	const leastGrowths = 3
	c, s := &ob.counter, ob.searching
	rested := now.Sub(s.searched) >= searchEvery*ob.config.LoopDuration
	if c.blind() || ob.logs.result.forbidden != nil {
		return rested
	}
	newStreak := c.steady(ob.config) && !s.searched.After(c.streak.first)
	return newStreak || rested && c.growths-s.growths >= leastGrowths
}

// containers also has those of Jobs that failed, which the pods that run do not include.
func (ob *observer) containers(ctx context.Context, o *observation) ([]container, bool) {
	ob.cluster.FailedPods.Start()
	pods, failed := ob.cluster.Pods.Observe(ctx), ob.cluster.FailedPods.Observe(ctx)
	o.pods = pods.Readings
	return containersToSearch(slices.Concat(pods.Value, failed.Value), ob.cluster.Now()), pods.Known()
}

func (ob *observer) search(ctx context.Context, o *observation) {
	if containers, known := ob.containers(ctx, o); known {
		ctx, cancel := leaving(ctx, timeInAll)
		defer cancel()
		ob.logs.search(ctx, containers)
		ob.searching.searched, ob.searching.growths = o.now, ob.counter.growths
	}
}

// follow sets the round's refusals: those of the leads, each with its review, and those that Events quote.
func (ob *observer) follow(ctx context.Context, o *observation, quoted []refusal) {
	if len(ob.logs.leads) == 0 {
		return
	}
	containers, known := ob.containers(ctx, o)
	if !known {
		return
	}
	reading, cancel := leaving(ctx, timeInAll/3)
	defer cancel()
	logs, lost := ob.logs.follow(reading, containers)
	if lost { // the pod that replaces it may do the same
		ob.searching.searched, ob.searching.growths = time.Time{}, ob.counter.growths
	}
	o.logs = nil
	for _, log := range logs {
		o.logs = append(o.logs, facts.ReadPart(log.source(), log.at, log.err))
	}
	logged := loggedRefusals(logs, ob.config)
	o.logs = append(o.logs, ob.confirm(ctx, logged, o.now)...)
	if ob.config.WholeLog { // unlike an audit log, these are not read as history
		logged = slices.DeleteFunc(logged, func(r refusal) bool { return r.nowAllowed })
	}
	o.refusals = distinct(slices.Concat(logged, quoted))
}

func (ob *observer) countNewPods(ctx context.Context, o *observation) {
	s := &ob.counter.streak
	if s.growths < 2 {
		return
	}
	pods, from := ob.cluster.Pods.Observe(ctx), later(s.first, ob.searching.podsCounted)
	o.pods = pods.Readings
	for _, pod := range pods.Value {
		if pod.Created.After(from) {
			s.newPods++
			ob.searching.podsCounted = later(ob.searching.podsCounted, pod.Created)
		}
	}
}

// probeKubelets adds a kubelet's refusal of the API server. Nothing else shows one until somebody asks for a log.
func (ob *observer) probeKubelets(ctx context.Context, o *observation) {
	if ob.logs.kubelet == nil && o.now.Sub(ob.searching.probed) < searchEvery*ob.config.LoopDuration {
		return
	}
	containers, known := ob.containers(ctx, o)
	if !known || len(containers) == 0 {
		return
	}
	ob.searching.probed = o.now
	err := ob.logs.probe(ctx, containers)
	if met := ob.logs.kubelet; met != nil {
		r := refusal{probed: true}
		r.request = request{subject: met.User, class: byKubelet, access: met.Access}
		r.object, r.count, r.last = r.subjectObject(ob.config.UserNames), 1, o.now
		o.refusals = slices.Insert(o.refusals, 0, r)
		o.logs = append(o.logs, facts.ReadPart(r.source(), o.now, err))
	}
}
