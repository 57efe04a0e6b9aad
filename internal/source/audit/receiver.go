package audit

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

	"github.com/blindspotexporter/blindspot-exporter/internal/finding"
)

// ReceiverOptions configure the listener that audit events are posted to. Its files are read anew when used.
type ReceiverOptions struct {
	Address                 string
	CertFile, KeyFile       string
	ClientCAFile, TokenFile string
	// Insecure allows it to run without TLS, or without authentication.
	Insecure bool
	// Peers are HOST:PORT of the replicas' receivers. A host may have many addresses.
	Peers []string
}

const (
	// maxQueued bounds the bodies that wait to be read, and so also the largest batch.
	maxQueued = 64 << 20
	chunkSize = 32 << 10
	// peerPath takes the events that another replica has received.
	peerPath = "/peer"
)

// receiver answers at once and reads later, so that it never makes the API server wait.
type receiver struct {
	options ReceiverOptions
	stream  *Stream
	queue   chan [][]byte
	queued  atomic.Int64
	heard   atomic.Bool
}

func listen(ctx context.Context, stream *Stream, options ReceiverOptions) (*receiver, error) {
	r := &receiver{options: options, stream: stream, queue: make(chan [][]byte, 1024)}
	if err := r.validate(); err != nil {
		return nil, err
	}
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", options.Address)
	if err != nil {
		return nil, fmt.Errorf("--audit.listen-address: %w", err)
	}
	if options.CertFile != "" {
		listener = tls.NewListener(listener, &tls.Config{
			GetCertificate: func(*tls.ClientHelloInfo) (*tls.Certificate, error) { return r.certificate() },
			ClientAuth:     tls.RequestClientCert, // verified in authorized, where a token may stand in for it
		})
	}
	server := &http.Server{Handler: r, ReadHeaderTimeout: 10 * time.Second, ReadTimeout: time.Minute, IdleTimeout: 5 * time.Minute}
	context.AfterFunc(ctx, func() { _ = server.Close() })
	go func() { _ = server.Serve(listener) }()
	go r.work(ctx)
	return r, nil
}

func (r *receiver) ServeHTTP(w http.ResponseWriter, request *http.Request) {
	switch {
	case !r.authorized(request):
		http.Error(w, "A client certificate or token is needed.", http.StatusUnauthorized)
		return
	case request.Method != http.MethodPost:
		http.Error(w, "POST audit events here.", http.StatusMethodNotAllowed)
		return
	}
	r.heard.Store(true)
	if request.URL.Path == peerPath {
		r.stream.fromPeer(io.LimitReader(request.Body, maxRecord))
	} else if !r.enqueue(request.Body) {
		// An error would only make the API server retry, and wait if it sends in blocking mode.
		r.stream.count(Counts{Dropped: 1})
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

func (r *receiver) enqueue(body io.Reader) bool {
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

func (r *receiver) release(chunks [][]byte) { r.queued.Add(-chunkSize * int64(len(chunks))) }

func (r *receiver) work(ctx context.Context) {
	for {
		select {
		case chunks := <-r.queue:
			body := net.Buffers(chunks)
			if counts, err := r.stream.readAll(&body, shared); err != nil || counts == (Counts{}) {
				r.stream.count(Counts{Bad: 1})
			}
			r.release(chunks)
		case <-ctx.Done():
			return
		}
	}
}

func (r *receiver) poll(context.Context) error {
	if r.heard.Load() {
		return nil
	}
	cause := finding.NoEvents
	if len(r.options.Peers) > 0 { // a load balancer may send everything to another replica
		cause = finding.NotProbeable
	}
	return &finding.Gap{Source: source, Cause: cause, Fix: "Nothing has been posted to " + r.options.Address + " yet. Check the API server's --audit-webhook-config-file, or the log shipper."}
}
