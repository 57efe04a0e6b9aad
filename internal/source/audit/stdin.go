package audit

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
)

// stdin reads standard input to its end.
type stdin struct {
	stream *Stream
	once   sync.Once
	err    atomic.Pointer[error]
}

func (s *stdin) poll(context.Context) error {
	s.once.Do(func() {
		if s.stream.options.Follow {
			go s.read()
		} else {
			s.read()
		}
	})
	if err := s.err.Load(); err != nil {
		return *err
	}
	return nil
}

func (s *stdin) read() {
	const name = "Standard input"
	counts, err := s.stream.readAll(s.stream.options.Stdin, live)
	switch {
	case err != nil:
		s.err.Store(new(unreadable(name, err)))
	case counts.Events == 0:
		s.err.Store(new(noEvents(name, counts)))
	case s.stream.options.Follow:
		s.err.Store(new(unreadable(name, errors.New("it has ended"))))
	}
}
