// Package receiver takes the audit events that an API server, a log shipper or
// Firehose posts, and shares them with the other replicas.
package receiver

import (
	"bytes"
	"context"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"sync/atomic"
	"time"

	"github.com/blindspotexporter/blindspot-exporter/internal/facts"
	"github.com/blindspotexporter/blindspot-exporter/internal/finding"
	"github.com/blindspotexporter/blindspot-exporter/internal/source/audit/input"
)

// Options configure the listener that audit events are posted to. Its files are read anew when used.
type Options struct {
	Address                 string
	CertFile, KeyFile       string
	ClientCAFile, TokenFile string
	// Insecure allows it to run without TLS, or without authentication.
	Insecure bool
	// Peers are HOST:PORT of the replicas' receivers. A host may have many addresses.
	Peers []string
	// MaxSilence is how long nothing may be posted before that is a gap.
	MaxSilence time.Duration
}

const (
	// maxQueued bounds the bodies that wait to be read, and so also the largest batch.
	maxQueued = 64 << 20
	chunkSize = 32 << 10
	// peerPath takes the events that another replica has received.
	peerPath = "/peer"
)

// Receiver answers at once and reads later, so that it never makes the API server wait.
type Receiver struct {
	options Options
	sink    input.Sink
	queue   chan [][]byte
	queued  atomic.Int64
	// heard is when a sender or a peer last posted, or nil.
	heard atomic.Pointer[time.Time]
}

// New returns a receiver that does not listen yet, or says what is wrong with the options.
func New(options Options, sink input.Sink) (*Receiver, error) {
	r := &Receiver{options: options, sink: sink, queue: make(chan [][]byte, 1024)}
	if err := r.validate(); err != nil {
		return nil, err
	}
	return r, nil
}

// Listen opens the address, and serves it in the background until the context ends.
func (r *Receiver) Listen(ctx context.Context) error {
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", r.options.Address)
	if err != nil {
		return fmt.Errorf("--audit.listen-address: %w", err)
	}
	r.serve(ctx, listener)
	return nil
}

func (r *Receiver) serve(ctx context.Context, listener net.Listener) {
	if r.options.CertFile != "" {
		listener = tls.NewListener(listener, &tls.Config{
			GetCertificate: func(*tls.ClientHelloInfo) (*tls.Certificate, error) { return r.certificate() },
			ClientAuth:     tls.RequestClientCert, // verified in authorized, where a token may stand in for it
		})
	}
	server := &http.Server{
		Handler: r, ReadHeaderTimeout: 10 * time.Second, ReadTimeout: time.Minute, IdleTimeout: 5 * time.Minute,
	}
	context.AfterFunc(ctx, func() { _ = server.Close() })
	go func() { _ = server.Serve(listener) }()
	go r.work(ctx)
}

func (r *Receiver) ServeHTTP(w http.ResponseWriter, request *http.Request) {
	switch {
	case !r.authorized(request):
		http.Error(w, "A client certificate or token is needed.", http.StatusUnauthorized)
		return
	case request.Method != http.MethodPost:
		http.Error(w, "POST audit events here.", http.StatusMethodNotAllowed)
		return
	}
	if request.URL.Path == peerPath {
		r.fromPeer(request.Body)
		return
	}
	r.heard.Store(new(time.Now()))
	if !r.enqueue(request.Body) {
		// An error would only make the API server retry, and wait if it sends in blocking mode.
		r.sink.Count(facts.AuditCounts{Dropped: 1})
	}
	// Firehose wants its request's ID back. The API server wants nothing.
	if id := request.Header.Get("X-Amz-Firehose-Request-Id"); id != "" {
		w.Header().Set("Content-Type", "application/json")
		_ = json.NewEncoder(w).Encode(struct {
			ID   string `json:"requestId"`
			Time int64  `json:"timestamp"`
		}{id, time.Now().UnixMilli()})
	}
}

func (r *Receiver) enqueue(body io.Reader) bool {
	var chunks [][]byte
	var err error
	for err == nil {
		chunks = append(chunks, nil)
		if r.queued.Add(chunkSize) > maxQueued {
			break
		}
		var chunk bytes.Buffer
		chunk.Grow(chunkSize + bytes.MinRead)
		_, err = io.CopyN(&chunk, body, chunkSize)
		chunks[len(chunks)-1] = chunk.Bytes()
	}
	if errors.Is(err, io.EOF) {
		select {
		case r.queue <- chunks:
			return true
		default:
		}
	}
	r.release(chunks)
	return false
}

func (r *Receiver) release(chunks [][]byte) { r.queued.Add(-chunkSize * int64(len(chunks))) }

func (r *Receiver) work(ctx context.Context) {
	for {
		select {
		case chunks := <-r.queue:
			body := net.Buffers(chunks)
			counts, err := input.ReadAll(ctx, r.sink, &body, input.Shared)
			if err != nil || counts == (facts.AuditCounts{}) {
				r.sink.Count(facts.AuditCounts{Bad: 1})
			}
			r.release(chunks)
		case <-ctx.Done():
			return
		}
	}
}

// Poll reports silence as a gap. Events are delivered as they are posted.
func (r *Receiver) Poll(context.Context) error {
	heard := r.heard.Load()
	if heard != nil && time.Since(*heard) < r.options.MaxSilence {
		return nil
	}
	cause := finding.NoEvents
	if len(r.options.Peers) > 0 { // a load balancer may send everything to another replica
		cause = finding.NotProbeable
	}
	const advice = "Check that the API server's --audit-webhook-config-file, or the log shipper, " +
		"points at --audit.listen-address (audit.receiver in the chart)."
	if heard == nil {
		return input.Gap(cause, fmt.Sprintf("Nothing has been posted to %s yet. %s", r.options.Address, advice))
	}
	return input.Gap(cause, fmt.Sprintf(
		"Nothing has been posted to %s since %s. %s "+
			"If the sender is often this quiet, raise --audit.max-silence (extraArgs in the chart).",
		r.options.Address, heard.UTC().Format(time.RFC3339), advice))
}
