// Package served is TLS endpoints as a source. A handshake sends nothing, and returns
// the chain that was presented, trusted or not. Requests go only where a caller asks for one.
package served

import (
	"context"
	"crypto/tls"
	"net"
	"net/netip"
	"sync"
	"syscall"
	"time"

	"github.com/blindspotexporter/blindspot-exporter/internal/facts"
)

// Prober shares each handshake among all who ask for it at about the same time.
type Prober struct {
	// Admits, if set, is asked before each handshake with an address that the user has not named.
	Admits func(address string) bool

	timeout, keep time.Duration

	mu     sync.Mutex
	recent map[facts.TLSTarget]*attempt
}

// NewProber returns a prober that reuses a result for the duration keep.
func NewProber(timeout, keep time.Duration) *Prober {
	return &Prober{timeout: timeout, keep: keep, recent: map[facts.TLSTarget]*attempt{}}
}

// Timeout is how long one attempt may take.
func (p *Prober) Timeout() time.Duration { return p.timeout }

// Handshake returns what the target presents. A failure is tried a second time.
func (p *Prober) Handshake(ctx context.Context, target facts.TLSTarget) facts.Handshake {
	if p.Admits != nil && !target.Named && !p.Admits(target.Address) {
		return facts.Handshake{Err: facts.ErrOffLimits}
	}
	p.mu.Lock()
	shared := p.recent[target]
	if shared == nil {
		shared = &attempt{done: make(chan struct{})}
		p.recent[target] = shared
		// Others wait for this result, so the first caller's deadline must not cut it short.
		go p.try(context.WithoutCancel(ctx), target, shared)
	}
	p.mu.Unlock()
	select {
	case <-shared.done:
		return shared.result
	case <-ctx.Done():
		return facts.Handshake{Err: ctx.Err()}
	}
}

// attempt has its result once done is closed.
type attempt struct {
	done   chan struct{}
	result facts.Handshake
}

func (p *Prober) try(ctx context.Context, target facts.TLSTarget, a *attempt) {
	if a.result = p.handshake(ctx, target); a.result.Err != nil {
		a.result = p.handshake(ctx, target)
	}
	close(a.done)
	time.AfterFunc(p.keep, func() { p.forget(target) })
}

func (p *Prober) forget(target facts.TLSTarget) {
	p.mu.Lock()
	defer p.mu.Unlock()
	delete(p.recent, target)
}

func (p *Prober) handshake(ctx context.Context, target facts.TLSTarget) facts.Handshake {
	ctx, cancel := context.WithTimeout(ctx, p.timeout)
	defer cancel()
	var result facts.Handshake
	started := time.Now()
	dialer := tls.Dialer{NetDialer: Dialer(target.Named), Config: &tls.Config{
		ServerName:         target.ServerName,
		InsecureSkipVerify: true, //nolint:gosec // the chain is verified later, once for each client's bundle
		VerifyConnection: func(state tls.ConnectionState) error {
			result.Chain = state.PeerCertificates
			return nil
		},
	}}
	conn, err := dialer.DialContext(ctx, "tcp", target.Address)
	result.Duration = time.Since(started)
	if err == nil {
		_ = conn.Close()
	} else if result.Chain == nil {
		result.Err = err
	}
	return result
}

// Dialer refuses off-limits addresses after their names are resolved.
func Dialer(allowLoopback bool) *net.Dialer {
	return &net.Dialer{Control: func(_, address string, _ syscall.RawConn) error {
		resolved, err := netip.ParseAddrPort(address)
		if err != nil || offLimits(resolved.Addr(), allowLoopback) {
			return facts.ErrOffLimits
		}
		return nil
	}}
}

func offLimits(ip netip.Addr, allowLoopback bool) bool {
	ip = ip.Unmap().WithZone("")
	if ip.IsLoopback() || ip.IsUnspecified() {
		return !allowLoopback
	}
	// The last two are the metadata services that are not link-local.
	return ip.IsLinkLocalUnicast() || ip.IsMulticast() ||
		ip == netip.MustParseAddr("100.100.100.200") || netip.MustParsePrefix("fd00:ec2::/32").Contains(ip)
}
