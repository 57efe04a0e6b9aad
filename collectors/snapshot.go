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
}

// next applies a round. A failed round keeps the old findings, marked stale:
// dropping them would resolve alerts for faults that nobody has fixed.
func (o outcome) next(round *Round, started, ended time.Time, seriesLimit int) outcome {
	o.Finished, o.Duration, o.gaps = true, ended.Sub(started), round.gaps
	if round.checked {
		o.findings = round.findings
		o.Samples, o.Dropped = round.Samples, round.Samples.Limit(seriesLimit)
		o.Stale = slices.ContainsFunc(round.gaps, func(g finding.Gap) bool { return g.Stale })
	} else {
		o.Stale = o.Samples != nil
	}
	o.Success = round.checked && !o.Stale
	if o.Success {
		o.LastSuccess = ended
	}
	return o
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
