package audit

import (
	"log/slog"
	"runtime/debug"
	"sync"

	"github.com/blindspotexporter/blindspot-exporter/internal/facts"
	"github.com/blindspotexporter/blindspot-exporter/internal/recent"
	"github.com/blindspotexporter/blindspot-exporter/internal/source/audit/input"
)

// hub is the sink of every input. It hands each request, once, to every subscriber.
type hub struct {
	logger *slog.Logger
	// share offers an event to the other replicas, and reports false if it was dropped. It is nil without peers.
	share func(facts.AuditEvent) bool

	usage *input.Usage

	mu          sync.Mutex
	subscribers []func(facts.AuditEvent)
	seen        *recent.Set[requestKey]
	clusters    clusterFilter
	counts      facts.AuditCounts
}

// requestKey makes a request's second stage, a retried batch and overlapping
// files all count once. Clients can choose their audit ID, so it is not the whole key.
type requestKey struct {
	id, user string
	at       int64
	access   facts.Access
}

const mostSeen = 100_000

func (h *hub) subscribe(f func(facts.AuditEvent)) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.subscribers = append(h.subscribers, f)
}

// totals also returns the gap of events whose cluster is in doubt.
func (h *hub) totals() (facts.AuditCounts, error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.counts.MixedClusters = h.clusters.mixed()
	return h.counts, h.clusters.gap()
}

// Usage implements input.UsageKeeper.
func (h *hub) Usage() *input.Usage { return h.usage }

// Count implements input.Sink.
func (h *hub) Count(more facts.AuditCounts) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.counts.Events += more.Events
	h.counts.Bad += more.Bad
	h.counts.Dropped += more.Dropped
}

// Deliver implements input.Sink.
func (h *hub) Deliver(e facts.AuditEvent, arrival input.Arrival) {
	h.mu.Lock()
	defer h.mu.Unlock()
	key := requestKey{e.ID, e.User, e.Time.UnixNano(), e.Access}
	if !h.clusters.admits(e.Cluster) || h.seen.Has(key) {
		return
	}
	h.seen.Add(key)
	e.Replayed = arrival == input.Replayed
	for _, subscriber := range h.subscribers {
		h.notify(subscriber, e)
	}
	if arrival == input.Shared && h.share != nil && !h.share(e) {
		h.counts.Dropped++
	}
}

// notify runs a collector's code outside its round, where the runner cannot contain a panic.
func (h *hub) notify(subscriber func(facts.AuditEvent), e facts.AuditEvent) {
	defer func() {
		if cause := recover(); cause != nil {
			h.counts.Bad++
			h.logger.Error("Skipped an audit event that caused a panic",
				"id", e.ID, "panic", cause, "stack", string(debug.Stack()))
		}
	}()
	subscriber(e)
}
