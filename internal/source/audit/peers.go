package audit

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

	"github.com/blindspotexporter/blindspot-exporter/internal/finding"
	"github.com/blindspotexporter/blindspot-exporter/internal/parallel"
)

const maxOutbox = 2000

// peers passes on the few events of interest that only this replica was sent. Then
// every replica sees every refusal: none misses a loop, and their counts are equal.
type peers struct {
	receiver *receiver
	outbox   chan Event
	client   *http.Client
	lastErr  error
}

func newPeers(r *receiver) *peers {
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
	return &peers{receiver: r, outbox: make(chan Event, maxOutbox), client: &http.Client{
		Transport: &http.Transport{TLSClientConfig: config, IdleConnTimeout: time.Minute}, Timeout: 5 * time.Second,
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}}
}

func (p *peers) poll(ctx context.Context) error {
	var events []Event
	for range len(p.outbox) {
		events = append(events, <-p.outbox)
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
	errs = append(errs, parallel.Map(len(addresses), addresses, func(address string) error { return p.send(ctx, address, body) })...)
	p.lastErr = cmp.Or(errs...)
	if p.lastErr != nil {
		return &finding.Gap{Source: "audit-peers", Cause: finding.Unreachable, Fix: fmt.Sprintf("Another replica missed some audit events (%v). Check --audit.peer, and that replicas may reach each other.", p.lastErr)}
	}
	return nil
}

func (p *peers) send(ctx context.Context, address string, body []byte) error {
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

func (s *Stream) fromPeer(body io.Reader) {
	var events []Event
	if json.NewDecoder(body).Decode(&events) != nil {
		s.count(Counts{Bad: 1})
	}
	for _, e := range events {
		bound(&e)
		s.deliver(e, live)
	}
}
