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
	"time"

	"github.com/blindspotexporter/blindspot-exporter/internal/facts"
	"github.com/blindspotexporter/blindspot-exporter/internal/finding"
	"github.com/blindspotexporter/blindspot-exporter/internal/parallel"
	"github.com/blindspotexporter/blindspot-exporter/internal/source/audit/decode"
	"github.com/blindspotexporter/blindspot-exporter/internal/source/audit/input"
)

const maxOutbox = 2000

// Peers passes on the few events of interest that only this replica was sent. Then
// every replica sees every refusal: none misses a loop, and their counts are equal.
type Peers struct {
	receiver *Receiver
	outbox   chan facts.AuditEvent
	client   *http.Client
	lastErr  error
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
	return &Peers{receiver: r, outbox: make(chan facts.AuditEvent, maxOutbox), client: &http.Client{
		Transport: &http.Transport{TLSClientConfig: config, IdleConnTimeout: time.Minute}, Timeout: 5 * time.Second,
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}}
}

// Offer queues an event for the next Poll. It never waits, and reports false if there is no room.
func (p *Peers) Offer(e facts.AuditEvent) bool {
	select {
	case p.outbox <- e:
		return true
	default:
		return false
	}
}

// Poll sends what was offered. After a failure it sends even an empty list, to learn when the gap has closed.
func (p *Peers) Poll(ctx context.Context) error {
	var events []peerEvent
	for range len(p.outbox) {
		e := <-p.outbox
		events = append(events, peerEvent{AuditEvent: e, DryRun: e.DryRun})
	}
	if len(events) == 0 && p.lastErr == nil {
		return nil
	}
	body, _ := json.Marshal(events)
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
	send := func(address string) error { return p.send(ctx, address, body) }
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

func (r *Receiver) fromPeer(body io.Reader) {
	var events []facts.AuditEvent
	if json.NewDecoder(io.LimitReader(body, decode.MaxRecord)).Decode(&events) != nil {
		r.sink.Count(facts.AuditCounts{Bad: 1})
	}
	if len(events) > 0 { // an empty list only tests the connection, and says nothing of the sender
		r.heard.Store(new(time.Now()))
	}
	for _, e := range events {
		decode.Bound(&e)
		r.sink.Deliver(e, input.Live)
	}
}
