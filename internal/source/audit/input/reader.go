package input

import (
	"context"
	"io"

	"github.com/blindspotexporter/blindspot-exporter/internal/facts"
	"github.com/blindspotexporter/blindspot-exporter/internal/source/audit/decode"
)

// Reader decodes one file, body or message into a sink.
type Reader struct {
	*decode.Decoder
	// Arrival applies to the events that are read from now on.
	Arrival Arrival

	sink     Sink
	reported facts.AuditCounts
}

// NewReader returns a reader that has read nothing yet.
func NewReader(sink Sink, arrival Arrival) *Reader {
	r := &Reader{Arrival: arrival, sink: sink}
	r.Decoder = decode.New(func(e facts.AuditEvent) { sink.Deliver(e, r.Arrival) })
	if keeper, ok := sink.(UsageKeeper); ok && keeper.Usage() != nil {
		r.PassAllowed(keeper.Usage().add)
	}
	return r
}

// ReadAll reads something that will not grow, and returns what it held.
func ReadAll(ctx context.Context, sink Sink, from io.Reader, arrival Arrival) (facts.AuditCounts, error) {
	r := NewReader(sink, arrival)
	err := r.ReadAll(ctx, from)
	return r.Counts(), err
}

// ReadAll opens and reads something that will not grow.
func (r *Reader) ReadAll(ctx context.Context, from io.Reader) error {
	content, _, err := r.Open(from)
	if err == nil {
		_, err = r.Consume(ctx, content, false)
	}
	return err
}

// Consume is Scan, but keeps the sink's totals current and stops when the context ends.
func (r *Reader) Consume(ctx context.Context, content io.Reader, growing bool) (int64, error) {
	defer r.report()
	return r.Scan(readerFunc(func(p []byte) (int, error) {
		r.report() // the read may wait for ever
		if err := ctx.Err(); err != nil {
			return 0, err
		}
		return content.Read(p)
	}), growing)
}

func (r *Reader) report() {
	counts := r.Counts()
	r.sink.Count(facts.AuditCounts{Events: counts.Events - r.reported.Events, Bad: counts.Bad - r.reported.Bad})
	r.reported = counts
}

type readerFunc func([]byte) (int, error)

func (f readerFunc) Read(p []byte) (int, error) { return f(p) }
