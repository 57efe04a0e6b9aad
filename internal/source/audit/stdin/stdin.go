// Package stdin reads audit events from standard input.
package stdin

import (
	"context"
	"errors"
	"io"
	"sync"
	"sync/atomic"

	"github.com/blindspotexporter/blindspot-exporter/internal/source/audit/input"
)

// Input reads standard input to its end.
type Input struct {
	from   io.Reader
	follow bool
	sink   input.Sink
	once   sync.Once
	gap    atomic.Pointer[error]
}

// New returns an input that has read nothing yet. With follow it reads in the background, and the end is a gap.
func New(from io.Reader, follow bool, sink input.Sink) *Input {
	return &Input{from: from, follow: follow, sink: sink}
}

// Poll starts the reading, and returns its gap once there is one.
func (s *Input) Poll(ctx context.Context) error {
	s.once.Do(func() {
		if s.follow {
			go s.read(ctx)
		} else {
			s.read(ctx)
		}
	})
	if gap := s.gap.Load(); gap != nil {
		return *gap
	}
	return nil
}

func (s *Input) read(ctx context.Context) {
	const name = "Standard input"
	reader := input.NewReader(s.sink, input.Live)
	err := reader.ReadAll(ctx, s.from)
	switch {
	case err != nil:
		s.gap.Store(new(input.Unreadable(name, err)))
	case reader.Counts().Events == 0:
		s.gap.Store(new(input.NoEvents(name, reader)))
	case s.follow:
		s.gap.Store(new(input.Unreadable(name, errors.New("it has ended"))))
	}
}
