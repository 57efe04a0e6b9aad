package audit

import (
	"context"
	"errors"
	"hash/maphash"
	"io"
	"slices"
	"sync"
	"time"

	"github.com/blindspotexporter/blindspot-exporter/internal/finding"
	"github.com/blindspotexporter/blindspot-exporter/internal/parallel"
	"github.com/blindspotexporter/blindspot-exporter/internal/source/kube"
)

const source = "audit"

// Options say where audit events come from.
type Options struct {
	// Files are paths, globs or "-".
	Files []string
	Stdin io.Reader
	// Follow keeps reading. Without it every input is read once, whole.
	Follow   bool
	Interval time.Duration
}

// input is one way for events to arrive.
type input interface {
	// poll delivers what is new. Its error is a gap.
	poll(ctx context.Context) error
}

// Stream hands each request, once, to every subscriber. It starts on the first Read.
type Stream struct {
	options  Options
	lifetime context.Context
	created  time.Time
	inputs   []input
	start    sync.Once
	caughtUp chan struct{}

	mu          sync.Mutex
	subscribers []func(Event)
	seen        recentSet
	counts      Counts
	errs        []error // by input
}

// New returns a stream that has read nothing yet.
func New(ctx context.Context, options Options) *Stream {
	s := &Stream{options: options, lifetime: ctx, created: time.Now(), caughtUp: make(chan struct{}), seen: recentSet{seed: maphash.MakeSeed()}}
	files := slices.DeleteFunc(slices.Clone(options.Files), func(path string) bool { return path == "-" })
	if len(files) > 0 {
		s.inputs = append(s.inputs, newFiles(s, files))
	}
	if len(files) < len(options.Files) {
		s.inputs = append(s.inputs, &stdin{stream: s})
	}
	s.errs = make([]error, len(s.inputs))
	return s
}

// Subscribe registers f before the first Read. Calls to it never overlap.
func (s *Stream) Subscribe(f func(Event)) { s.subscribers = append(s.subscribers, f) }

// Configured reports whether there is any input.
func (s *Stream) Configured() bool { return len(s.inputs) > 0 }

// Read waits until what existed at the start has been delivered, and returns the totals so far.
func (s *Stream) Read(ctx context.Context) (Counts, error) {
	if !s.Configured() {
		return Counts{}, &finding.Gap{Source: source, Cause: finding.NotConfigured, Fix: "Refused requests show only in the audit log. Pass --audit.file."}
	}
	s.start.Do(func() { go s.run(s.lifetime) })
	select {
	case <-s.caughtUp:
	case <-ctx.Done():
		return Counts{}, &finding.Gap{Source: source, Cause: finding.TimedOut, Fix: "The audit log is still being read."}
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.counts, errors.Join(s.errs...)
}

func (s *Stream) run(ctx context.Context) {
	var firstPolls sync.WaitGroup
	for i, in := range s.inputs {
		firstPolls.Add(1)
		go func() {
			s.setErr(i, in.poll(ctx))
			firstPolls.Done()
			for s.options.Follow && parallel.Sleep(ctx, min(time.Second, s.options.Interval/2)) {
				s.setErr(i, in.poll(ctx))
			}
		}()
	}
	firstPolls.Wait()
	close(s.caughtUp)
}

func (s *Stream) setErr(input int, err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.errs[input] = err
}

// consume scans r, and returns the bytes that were dealt with and what they held.
func (s *Stream) consume(r io.Reader, growing, replayed bool) (int64, Counts, error) {
	var reported Counts
	scanner := &scanner{emit: func(e Event) {
		e.Replayed = replayed
		s.deliver(e)
	}}
	report := func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.counts.Events += scanner.Events - reported.Events
		s.counts.Bad += scanner.Bad - reported.Bad
		reported = scanner.Counts
	}
	defer report()
	n, err := scanner.scan(readerFunc(func(p []byte) (int, error) {
		report() // the read may wait for ever
		if err := s.lifetime.Err(); err != nil {
			return 0, err
		}
		return r.Read(p)
	}), growing)
	return n, scanner.Counts, err
}

type readerFunc func([]byte) (int, error)

func (f readerFunc) Read(p []byte) (int, error) { return f(p) }

func (s *Stream) deliver(e Event) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.seen.add(e) {
		for _, subscriber := range s.subscribers {
			subscriber(e)
		}
	}
}

// recentSet remembers the latest requests, so that a request's second stage, a
// retried batch and overlapping files all count once.
type recentSet struct {
	seed       maphash.Seed
	young, old map[uint64]struct{}
}

// add reports whether the request is new. Clients can choose their audit ID, so it is not the whole key.
func (r *recentSet) add(e Event) bool {
	const generation = 100_000
	key := maphash.Comparable(r.seed, struct {
		id, user string
		at       int64
		access   kube.Access
	}{e.ID, e.User, e.Time.UnixNano(), e.Access})
	_, young := r.young[key]
	_, old := r.old[key]
	if young || old {
		return false
	}
	if r.young == nil || len(r.young) == generation {
		r.old, r.young = r.young, map[uint64]struct{}{}
	}
	r.young[key] = struct{}{}
	return true
}
