package collectors

import (
	"slices"
	"sync"
	"time"

	"github.com/blindspotexporter/blindspot-exporter/internal/finding"
	"github.com/blindspotexporter/blindspot-exporter/internal/metric"
)

// Snapshot is everything known at one moment, after ignoring and folding.
type Snapshot struct {
	finding.Summary
	Collectors []Status
	// own returns the runner's samples, which scrapers share.
	own func() metric.Samples
}

// Status is how a collector's latest round went.
type Status struct {
	Name string
	// Finished is true once a round has ended, well or not.
	Finished bool
	// Success is true if the round examined something, and all of it was fresh.
	Success bool
	// Stale is true if some results rest on data from an earlier time.
	Stale       bool
	Duration    time.Duration
	LastSuccess time.Time
	Samples     metric.Samples
	// Dropped counts, by family, the series cut by the series limit.
	Dropped map[string]int
}

// Ready reports whether every collector has finished a round.
func (s *Snapshot) Ready() bool {
	return !slices.ContainsFunc(s.Collectors, func(c Status) bool { return !c.Finished })
}

// outcome is a collector's latest word, before ignoring and folding.
type outcome struct {
	Status
	findings []finding.Finding
	gaps     []finding.Gap
	// reachedCluster is true once a round has done without any gap of the API server.
	reachedCluster bool
}

// next applies a round. One that failed, or that an outage cut short, keeps the old
// findings, marked stale: dropping them would resolve alerts for faults that nobody has fixed.
func (o outcome) next(round *Round, started, ended time.Time, seriesLimit int) outcome {
	o.Finished, o.Duration, o.gaps = true, ended.Sub(started), round.gaps
	if !round.checked {
		o.Success, o.Stale = false, o.Samples != nil
		return o
	}
	cutOff := slices.ContainsFunc(round.gaps, func(g finding.Gap) bool { return g.Source == finding.APIServer })
	outage := cutOff && o.reachedCluster
	if outage {
		o.findings = union(round.findings, o.findings)
	} else {
		o.findings = round.findings
	}
	o.reachedCluster = o.reachedCluster || !cutOff
	o.Samples, o.Dropped = round.Samples, round.Samples.Limit(seriesLimit)
	o.Stale = outage || slices.ContainsFunc(round.gaps, func(g finding.Gap) bool { return g.Stale })
	o.Success = !o.Stale
	if o.Success {
		o.LastSuccess = ended
	}
	return o
}

// union adds the old findings whose reason and object the current ones lack.
func union(current, old []finding.Finding) []finding.Finding {
	type alert struct {
		reason finding.Reason
		object finding.Object
	}
	present := make(map[alert]bool, len(current))
	for _, f := range current {
		present[alert{f.Reason, f.Object}] = true
	}
	for _, f := range old {
		if !present[alert{f.Reason, f.Object}] {
			current = append(current, f)
		}
	}
	return current
}

func newSnapshot(outcomes []outcome, options Options) *Snapshot {
	ignores := options.Ignores
	s := &Snapshot{Summary: finding.Summary{Unchecked: []finding.Unchecked{}}}
	for _, o := range outcomes {
		s.Collectors, s.Findings = append(s.Collectors, o.Status), slices.Grow(s.Findings, len(o.findings))
		for _, f := range o.findings {
			if !ignores.Finding(f) {
				f.Collector, f.Stale = o.Name, o.Stale
				s.Findings = append(s.Findings, f)
			}
		}
		for _, gap := range o.gaps {
			if !ignores.Gap(gap) {
				s.Unchecked = append(s.Unchecked, finding.Unchecked{Collector: o.Name, Gap: gap})
			}
		}
	}
	s.Findings = finding.Fold(s.Findings)
	s.own = sync.OnceValue(func() metric.Samples { return s.samples(options) })
	return s
}
