// Package inputtest has a sink for the tests of inputs.
package inputtest

import (
	"strings"
	"sync"

	"github.com/blindspotexporter/blindspot-exporter/internal/facts"
	"github.com/blindspotexporter/blindspot-exporter/internal/source/audit/input"
)

// Sink records all that an input delivers, repeats included.
type Sink struct {
	mu     sync.Mutex
	ids    []string
	counts facts.AuditCounts
}

// Deliver implements input.Sink.
func (s *Sink) Deliver(e facts.AuditEvent, arrival input.Arrival) {
	s.mu.Lock()
	defer s.mu.Unlock()
	switch arrival {
	case input.Replayed:
		s.ids = append(s.ids, "["+e.ID+"]")
	case input.Shared:
		s.ids = append(s.ids, "shared:"+e.ID)
	default:
		s.ids = append(s.ids, e.ID)
	}
}

// Count implements input.Sink.
func (s *Sink) Count(more facts.AuditCounts) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.counts.Events += more.Events
	s.counts.Bad += more.Bad
	s.counts.Dropped += more.Dropped
}

// Counts returns the totals.
func (s *Sink) Counts() facts.AuditCounts {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.counts
}

// TakeIDs lists what was delivered since the last call: "1" is live, "[1]" replayed and "shared:1" shared.
func (s *Sink) TakeIDs() string {
	s.mu.Lock()
	defer s.mu.Unlock()
	ids := strings.Join(s.ids, " ")
	s.ids = nil
	return ids
}
