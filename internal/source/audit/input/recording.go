package input

import (
	"context"
	"fmt"
	"slices"

	"github.com/blindspotexporter/blindspot-exporter/internal/facts"
	"github.com/blindspotexporter/blindspot-exporter/internal/finding"
)

// mostRecorded is about a day of a dozen tight loops.
const mostRecorded = 200_000

// Recording is a sink for events that are read before there is anyone to take them, as those in a dump are.
// It is not safe for concurrent use.
type Recording struct {
	// Allowed, if set, gathers the allowed requests.
	Allowed *Usage
	Counts  facts.AuditCounts

	events  []facts.AuditEvent
	dropped int
}

// Deliver implements Sink. When the recording is full, it drops the older half.
func (r *Recording) Deliver(e facts.AuditEvent, _ Arrival) {
	if len(r.events) == mostRecorded {
		r.sort()
		r.events, r.dropped = slices.Delete(r.events, 0, mostRecorded/2), r.dropped+mostRecorded/2
	}
	r.events = append(r.events, e)
}

// Count implements Sink.
func (r *Recording) Count(more facts.AuditCounts) {
	r.Counts.Events += more.Events
	r.Counts.Bad += more.Bad
}

// Usage implements UsageKeeper.
func (r *Recording) Usage() *Usage { return r.Allowed }

func (r *Recording) sort() {
	slices.SortStableFunc(r.events, func(a, b facts.AuditEvent) int { return a.Time.Compare(b.Time) })
}

// Playback is an input that delivers a recording, in the order of time.
type Playback struct {
	*Recording
	To Sink
}

// Poll delivers it all.
func (p Playback) Poll(context.Context) error {
	p.sort()
	for _, e := range p.events {
		p.To.Deliver(e, Live)
	}
	p.To.Count(p.Counts)
	if p.dropped > 0 {
		return Gap(finding.Overflow, fmt.Sprintf("The oldest %d refusals in the dump were left out. To have them all judged, unpack its audit logs and pass --audit.file.", p.dropped))
	}
	return nil
}
