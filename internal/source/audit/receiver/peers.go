package receiver

import (
	"bytes"
	"cmp"
	"context"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"sync"
	"time"

	"github.com/blindspotexporter/blindspot-exporter/internal/facts"
	"github.com/blindspotexporter/blindspot-exporter/internal/finding"
	"github.com/blindspotexporter/blindspot-exporter/internal/parallel"
	"github.com/blindspotexporter/blindspot-exporter/internal/source/audit/decode"
	"github.com/blindspotexporter/blindspot-exporter/internal/source/audit/input"
)

const (
	// maxOutbox is the bytes that may wait to be sent: some 40,000 refusals.
	maxOutbox = 32 << 20
	// What one post to a peer may hold. An event that has been through decode.Bound is smaller.
	mostPerPost, largestEvent, largestPost = 2000, 256 << 10, 8 << 20
)

// Peers passes on the few events of interest that only this replica was sent. Then
// every replica sees every refusal: none misses a loop, and their counts are equal.
type Peers struct {
	receiver *Receiver
	client   *http.Client
	lastErr  error

	mu      sync.Mutex
	outbox  [][]byte
	waiting int // bytes
}

// peerEvent is an event as replicas send it, in a JSON list. Releases
// differ during an upgrade, so its fields must keep their names.
type peerEvent struct {
	facts.AuditEvent
	// DryRun is left out when false, since the first format did not have it.
	DryRun bool `json:",omitempty"`
}

// Peers returns the sender to the other replicas, which uses the receiver's credentials.
func (r *Receiver) Peers() *Peers {
	config := &tls.Config{
		InsecureSkipVerify: true, //nolint:gosec // pinned to the replicas' own certificate below
		VerifyConnection: func(state tls.ConnectionState) error {
			if !r.isOwn(state.PeerCertificates[0]) {
				return errors.New("it does not have this replica's certificate")
			}
			return nil
		},
		GetClientCertificate: func(*tls.CertificateRequestInfo) (*tls.Certificate, error) { return r.certificate() },
	}
	return &Peers{receiver: r, client: &http.Client{
		Transport: &http.Transport{TLSClientConfig: config, IdleConnTimeout: time.Minute}, Timeout: 5 * time.Second,
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}}
}

// Offer queues an event for the next Poll. It never waits, and reports false if there is no room.
func (p *Peers) Offer(e facts.AuditEvent) bool {
	encoded, _ := json.Marshal(peerEvent{AuditEvent: e, DryRun: e.DryRun})
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.waiting+len(encoded) > maxOutbox {
		return false
	}
	p.outbox, p.waiting = append(p.outbox, encoded), p.waiting+len(encoded)
	return true
}

// takePosts empties the outbox into JSON lists.
func (p *Peers) takePosts() (posts [][]byte) {
	p.mu.Lock()
	events := p.outbox
	p.outbox, p.waiting = nil, 0
	p.mu.Unlock()
	for len(events) > 0 {
		count := 0
		for size := 0; count < min(len(events), mostPerPost) && size < largestPost; count++ {
			size += len(events[count])
		}
		posts = append(posts, fmt.Appendf(nil, "[%s]", bytes.Join(events[:count], []byte(","))))
		events = events[count:]
	}
	return posts
}

// Poll sends what was offered. After a failure it sends even an empty list, to learn when the gap has closed.
func (p *Peers) Poll(ctx context.Context) error {
	posts := p.takePosts()
	if len(posts) == 0 && p.lastErr == nil {
		return nil
	} else if len(posts) == 0 {
		posts = [][]byte{[]byte("[]")}
	}
	var addresses []string
	var errs []error
	for _, peer := range p.receiver.options.Peers {
		host, port, _ := net.SplitHostPort(peer)
		ips, err := net.DefaultResolver.LookupHost(ctx, host)
		for _, ip := range ips {
			addresses = append(addresses, net.JoinHostPort(ip, port))
		}
		errs = append(errs, err)
	}
	send := func(address string) error {
		for _, post := range posts {
			if err := p.send(ctx, address, post); err != nil {
				return err
			}
		}
		return nil
	}
	errs = append(errs, parallel.Map(len(addresses), addresses, send)...)
	p.lastErr = cmp.Or(errs...)
	if p.lastErr != nil {
		return &finding.Gap{Source: "audit-peers", Cause: finding.Unreachable, Fix: fmt.Sprintf(
			"Another replica missed some audit events (%v). "+
				"Check --audit.peer (set by audit.receiver in the chart), and that replicas may reach each other.", p.lastErr)}
	}
	return nil
}

func (p *Peers) send(ctx context.Context, address string, body []byte) error {
	plain := p.receiver.options.CertFile == ""
	scheme := "https://"
	if plain {
		scheme = "http://"
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, scheme+address+peerPath, bytes.NewReader(body))
	if err != nil {
		return err
	}
	if plain {
		request.Header.Set("Authorization", "Bearer "+p.receiver.token())
	}
	response, err := p.client.Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return fmt.Errorf("%s answers status %d", address, response.StatusCode)
	}
	return nil
}

// fromPeer reports whether the whole body was a list of events within the limits.
func (r *Receiver) fromPeer(in *body) bool {
	defer r.backlog.release(in)
	r.fromPeers.Lock()
	defer r.fromPeers.Unlock()
	err := decodePeerEvents(io.LimitReader(in.reader(), decode.MaxRecord), func(e facts.AuditEvent) {
		r.heard.Store(new(time.Now())) // an empty list only tests the connection, and says nothing of the sender
		decode.Bound(&e)
		r.sink.Deliver(e, input.Live)
	})
	if err != nil {
		r.sink.Count(facts.AuditCounts{Bad: 1})
	}
	return err == nil
}

// decodePeerEvents holds one event at a time, since a few bytes of JSON can stand for a large one.
func decodePeerEvents(from io.Reader, deliver func(facts.AuditEvent)) error {
	decoder := json.NewDecoder(from)
	switch opening, err := decoder.Token(); {
	case err != nil, opening == nil: // earlier releases send null for an empty list
		return err
	case opening != json.Delim('['):
		return errors.New("it is not a list")
	}
	for count := 1; decoder.More(); count++ {
		var encoded json.RawMessage
		if err := decoder.Decode(&encoded); err != nil {
			return err
		}
		if count > mostPerPost || len(encoded) > largestEvent {
			return errors.New("it is too large")
		}
		var e facts.AuditEvent
		if err := json.Unmarshal(encoded, &e); err != nil {
			return err
		}
		deliver(e)
	}
	return nil
}
