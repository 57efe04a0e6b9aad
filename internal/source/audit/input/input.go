// Package input is what the ways for audit events to arrive have in common.
// Each delivers to a Sink, and knows nothing of who reads the events.
package input

import "github.com/blindspotexporter/blindspot-exporter/internal/facts"

// Sink takes what inputs read. It is safe for concurrent use.
type Sink interface {
	// Deliver takes an event, which may have come before.
	Deliver(e facts.AuditEvent, arrival Arrival)
	// Count adds to the totals.
	Count(more facts.AuditCounts)
}

// Arrival is how an event came to this process.
type Arrival int

const (
	// Live events are new, and are not passed on.
	Live Arrival = iota
	// Replayed events were there before the process started.
	Replayed
	// Shared events were sent to this replica alone, and are passed on to its peers.
	Shared
)
