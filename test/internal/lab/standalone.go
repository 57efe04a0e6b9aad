package lab

import (
	"context"
	"fmt"
	"os"
	"slices"
	"sync"
)

// Standalone is the T of a program that is not a test. It needs no clean-up on
// failure: Isolate ends whatever it started.
type Standalone struct {
	mu       sync.Mutex
	cleanups []func()
	failed   bool
}

// Helper does nothing.
func (*Standalone) Helper() {}

// Context never ends.
func (*Standalone) Context() context.Context { return context.Background() }

// Cleanup registers f for Close.
func (s *Standalone) Cleanup(f func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.cleanups = append(s.cleanups, f)
}

// Failed reports whether Errorf was called.
func (s *Standalone) Failed() bool { return s.failed }

// Logf prints to standard error.
func (*Standalone) Logf(format string, args ...any) { fmt.Fprintf(os.Stderr, format+"\n", args...) }

// Errorf prints, and marks the program as failed.
func (s *Standalone) Errorf(format string, args ...any) {
	s.failed = true
	s.Logf(format, args...)
}

// Fatalf prints, and exits.
func (s *Standalone) Fatalf(format string, args ...any) {
	s.Errorf(format, args...)
	os.Exit(1)
}

// Close runs the clean-ups, and exits if something has failed.
func (s *Standalone) Close() {
	for _, cleanup := range slices.Backward(s.cleanups) {
		cleanup()
	}
	if s.failed {
		os.Exit(1)
	}
}
