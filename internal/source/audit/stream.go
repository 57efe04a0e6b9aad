package audit

import (
	"cmp"
	"context"
	"errors"
	"hash/maphash"
	"io"
	"log/slog"
	"runtime/debug"
	"slices"
	"sync"
	"time"

	"github.com/blindspotexporter/blindspot-exporter/internal/facts"
	"github.com/blindspotexporter/blindspot-exporter/internal/finding"
	"github.com/blindspotexporter/blindspot-exporter/internal/parallel"
)

const source = "audit"

// Options say where audit events come from.
type Options struct {
	// Files are paths, globs or "-".
	Files []string
	Stdin io.Reader
	// PositionFile keeps how far the files were read, across restarts.
	PositionFile string
	Receiver     ReceiverOptions
	CloudWatch   CloudWatchOptions
	PubSub       PubSubOptions
	// Follow keeps reading. Without it every input is read once, whole.
	Follow   bool
	Interval time.Duration
	// Patience is how long after the start collectors that can do without audit events wait for the first read.
	Patience time.Duration
	Logger   *slog.Logger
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
	peers    *peers
	start    sync.Once
	caughtUp chan struct{}

	mu          sync.Mutex
	subscribers []func(Event)
	seen        recentSet
	counts      Counts
	errs        []error // by input
}

// New returns a stream that has read nothing yet, or says what is wrong with the options.
func New(ctx context.Context, options Options) (*Stream, error) {
	s := &Stream{options: options, lifetime: ctx, created: time.Now(), caughtUp: make(chan struct{}), seen: recentSet{seed: maphash.MakeSeed()}}
	files := slices.DeleteFunc(slices.Clone(options.Files), func(path string) bool { return path == "-" })
	if len(files) > 0 {
		s.inputs = append(s.inputs, newFiles(s, files))
	}
	if len(files) < len(options.Files) {
		s.inputs = append(s.inputs, &stdin{stream: s})
	}
	if !options.Follow && options.Receiver.Address+options.PubSub.Subscription != "" {
		return nil, errors.New("--audit.listen-address and --audit.pubsub.subscription are for serve; check reads files and CloudWatch")
	}
	err := s.addRemoteInputs(ctx)
	s.errs = make([]error, len(s.inputs))
	return s, err
}

func (s *Stream) addRemoteInputs(ctx context.Context) error {
	var errs []error
	add := func(in input, err error) { s.inputs, errs = append(s.inputs, in), append(errs, err) }
	if s.options.CloudWatch.Group != "" {
		add(newCloudWatch(ctx, s, s.options.CloudWatch))
	}
	if s.options.PubSub.Subscription != "" {
		add(newPubSub(ctx, s, s.options.PubSub))
	}
	if options := s.options.Receiver; options.Address != "" {
		r, err := listen(ctx, s, options)
		add(r, err)
		if err == nil && len(options.Peers) > 0 {
			s.peers = newPeers(r)
			add(s.peers, nil)
		}
	} else if len(options.Peers) > 0 {
		return errors.New("--audit.peer needs --audit.listen-address")
	}
	return cmp.Or(errs...)
}

// Subscribe registers f before the first Read. Calls to it never overlap.
func (s *Stream) Subscribe(f func(Event)) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.subscribers = append(s.subscribers, f)
}

// Configured reports whether there is any input.
func (s *Stream) Configured() bool { return len(s.inputs) > 0 }

// Read waits until what existed at the start has been delivered, and returns the totals so far.
func (s *Stream) Read(ctx context.Context) (Counts, error) {
	if !s.Configured() {
		return Counts{}, &finding.Gap{Source: source, Cause: finding.NotConfigured, Fix: "Refused requests show only in the audit log. Pass --audit.file, --audit.listen-address, --audit.cloudwatch.group or --audit.pubsub.subscription."}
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

// Observe implements source.Audit. Once any event has come, the totals are known, whatever has failed since.
func (s *Stream) Observe(ctx context.Context) facts.Fact[Counts] {
	counts, err := s.Read(ctx)
	if counts.Events > 0 {
		return facts.NewFact(counts, facts.ReadPart(finding.AuditLog(), time.Now(), err))
	}
	return facts.NewFact(counts, facts.Read(finding.AuditLog(), time.Now(), err))
}

// Supporting implements source.Audit.
func (s *Stream) Supporting(ctx context.Context) facts.Readings {
	if !s.Configured() {
		return nil
	}
	return s.Observe(ctx).Readings
}

// CatchUp is Read for collectors that can do without audit events. To them, having no input is no gap.
func (s *Stream) CatchUp(ctx context.Context) error {
	if !s.Configured() {
		return nil
	}
	_, err := s.Read(ctx)
	return err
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

// arrival is how events came to this process.
type arrival int

const (
	live arrival = iota
	// replayed events were there before it started.
	replayed
	// shared events were sent to this replica alone, and are passed on to its peers.
	shared
)

func (s *Stream) newSink(how arrival) *sink {
	return &sink{emit: func(e Event) { s.deliver(e, how) }}
}

// readAll reads an input that will not grow.
func (s *Stream) readAll(r io.Reader, how arrival) (Counts, error) {
	sink := s.newSink(how)
	content, _, err := open(sink.budget.counting(r), &sink.budget)
	if err == nil {
		_, err = s.consume(sink, content, false)
	}
	return sink.Counts, err
}

// consume scans r, keeping the totals current, and returns the bytes that were dealt with.
func (s *Stream) consume(sink *sink, r io.Reader, growing bool) (int64, error) {
	reported := sink.Counts
	report := func() {
		s.count(Counts{Events: sink.Events - reported.Events, Bad: sink.Bad - reported.Bad})
		reported = sink.Counts
	}
	defer report()
	return (&scanner{sink: sink}).scan(readerFunc(func(p []byte) (int, error) {
		report() // the read may wait for ever
		if err := s.lifetime.Err(); err != nil {
			return 0, err
		}
		return r.Read(p)
	}), growing)
}

func (s *Stream) count(more Counts) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.counts = Counts{Events: s.counts.Events + more.Events, Bad: s.counts.Bad + more.Bad, Dropped: s.counts.Dropped + more.Dropped}
}

func (s *Stream) deliver(e Event, how arrival) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if !s.seen.add(e) {
		return
	}
	e.Replayed = how == replayed
	for _, subscriber := range s.subscribers {
		s.notify(subscriber, e)
	}
	if how == shared && s.peers != nil {
		select {
		case s.peers.outbox <- e:
		default:
			s.counts.Dropped++
		}
	}
}

// notify runs a collector's code outside its round, where the runner cannot contain a panic.
func (s *Stream) notify(subscriber func(Event), e Event) {
	defer func() {
		if cause := recover(); cause != nil {
			s.counts.Bad++
			s.options.Logger.Error("Skipped an audit event that caused a panic", "id", e.ID, "panic", cause, "stack", string(debug.Stack()))
		}
	}()
	subscriber(e)
}
