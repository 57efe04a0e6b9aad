package collectors

import (
	"slices"
	"sync"
	"time"

	"github.com/blindspotexporter/blindspot-exporter/internal/finding"
	"github.com/blindspotexporter/blindspot-exporter/internal/metric"
	"github.com/blindspotexporter/blindspot-exporter/internal/overview"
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
	Tables      overview.Tables
	// Dropped counts, by family, the series cut by the series limit.
	Dropped map[string]int
}

// Ready reports whether every collector has finished a round.
func (s *Snapshot) Ready() bool {
	return !slices.ContainsFunc(s.Collectors, func(c Status) bool { return !c.Finished })
}

func newSnapshot(outcomes []outcome, options Options) *Snapshot {
	ignores := options.Ignores
	s := &Snapshot{Summary: finding.Summary{Unchecked: []finding.Unchecked{}}}
	for _, o := range outcomes {
		s.Collectors, s.Findings = append(s.Collectors, o.Status), slices.Grow(s.Findings, len(o.findings))
		for _, h := range o.findings {
			if f := h.Finding; !ignores.Finding(f) {
				f.Collector = o.Name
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
	finding.Complete(s.Findings)
	s.own = sync.OnceValue(func() metric.Samples { return s.samples(options) })
	return s
}
