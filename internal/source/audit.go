package source

import (
	"context"

	"github.com/blindspotexporter/blindspot-exporter/internal/facts"
)

// Audit is the audit log. Its source is finding.AuditLog.
type Audit interface {
	// Subscribe registers f for every event, before anything is read. Calls to it never overlap.
	Subscribe(f func(facts.AuditEvent))
	// Configured reports whether there is any input.
	Configured() bool
	// Observe waits until what existed at the start has been delivered, and returns the totals so far.
	Observe(ctx context.Context) facts.Fact[facts.AuditCounts]
	// Supporting is for collectors that can do without it. They wait less, and to them no input is no gap.
	Supporting(ctx context.Context) facts.Readings
}
