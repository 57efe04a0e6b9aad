package audit

import (
	"context"
	"errors"

	"github.com/blindspotexporter/blindspot-exporter/internal/facts"
)

// Read is Observe, with the gaps as an error.
func (s *Stream) Read(ctx context.Context) (facts.AuditCounts, error) {
	fact := s.Observe(ctx)
	return fact.Value, asError(fact.Readings)
}

// CatchUp is Supporting, with the gaps as an error.
func (s *Stream) CatchUp(ctx context.Context) error { return asError(s.Supporting(ctx)) }

func asError(readings facts.Readings) error {
	var errs []error
	for _, reading := range readings {
		for _, gap := range reading.Gaps {
			errs = append(errs, &gap)
		}
	}
	return errors.Join(errs...)
}
