// Package collectors defines what a collector is, and runs collectors on their
// own clocks so that a scrape only reads what they last published.
package collectors

import (
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/blindspotexporter/blindspot-exporter/internal/finding"
	"github.com/blindspotexporter/blindspot-exporter/internal/metric"
	"github.com/blindspotexporter/blindspot-exporter/internal/text"
)

// Collector looks at one area of a cluster. Its rounds never overlap.
type Collector interface {
	// Name is the NAME of --collector.NAME, and the value of the collector label.
	Name() string
	// Metrics describes every family that Collect adds samples to.
	Metrics() []metric.Family
	// Collect observes, judges, and writes the outcome to the round.
	Collect(ctx context.Context, round *Round)
}

// Round receives the outcome of one Collect call. It is not safe for concurrent use.
type Round struct {
	// Now is the clock to judge by.
	Now     time.Time
	Samples metric.Samples

	findings []finding.Finding
	gaps     []finding.Gap
	checked  bool
}

// Checked records that something was really examined. A round without it has failed.
func (r *Round) Checked() { r.checked = true }

// Report adds findings, making their text safe to show.
func (r *Round) Report(findings ...finding.Finding) {
	r.findings = slices.Grow(r.findings, len(findings))
	for _, f := range findings {
		f.Object = finding.Object{Kind: text.Line(f.Kind), Namespace: text.Line(f.Namespace), Name: text.Line(f.Name), Item: text.Line(f.Item)}
		f.Evidence, f.Fix = text.Line(f.Evidence), text.Lines(f.Fix)
		r.findings = append(r.findings, f)
	}
}

// Usable records err, if there is one, as unchecked. It reports whether the data
// that came with it may still be judged: it is complete, though perhaps stale.
func (r *Round) Usable(err error) bool {
	if err == nil {
		return true
	}
	if joined, ok := err.(interface{ Unwrap() []error }); ok {
		usable := true
		for _, each := range joined.Unwrap() {
			usable = r.Usable(each) && usable
		}
		return usable
	}
	gap, ok := errors.AsType[*finding.Gap](err)
	if !ok {
		gap = &finding.Gap{Source: "collector", Cause: finding.Failed, Fix: err.Error()}
	}
	r.Skip(*gap)
	return gap.Stale
}

// Fresh is Usable for data that is worthless once it is stale.
func (r *Round) Fresh(err error) bool {
	r.Usable(err)
	return err == nil
}

// Skip records something as unchecked. Gaps with one source and cause become one.
func (r *Round) Skip(gap finding.Gap) {
	const longestFix = 2000
	gap.Fix = text.Line(gap.Fix)
	i := slices.IndexFunc(r.gaps, func(g finding.Gap) bool { return g.Source == gap.Source && g.Cause == gap.Cause })
	if i < 0 {
		r.gaps = append(r.gaps, gap)
		return
	}
	known := &r.gaps[i]
	known.Stale = known.Stale || gap.Stale
	const more = "\nThere are more like this."
	switch {
	case strings.Contains(known.Fix, gap.Fix) || strings.HasSuffix(known.Fix, more):
	case len(known.Fix) < longestFix:
		known.Fix += "\n" + gap.Fix
	default:
		known.Fix += more
	}
}
