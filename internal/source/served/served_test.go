package served

import (
	"errors"
	"net"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"sync/atomic"
	"testing"
	"time"

	"github.com/blindspotexporter/blindspot-exporter/internal/facts"
)

func TestOffLimits(t *testing.T) {
	for address, want := range map[string][2]bool{ // for a webhook, and for an address that the user named
		"203.0.113.7": {false, false}, "2001:db8::1": {false, false},
		"127.0.0.1": {true, false}, "::1": {true, false}, "0.0.0.0": {true, false}, "::ffff:127.0.0.1": {true, false},
		"169.254.0.1": {true, true}, "fe80::1%eth0": {true, true}, "::ffff:169.254.0.1": {true, true},
		"100.100.100.200": {true, true}, "fd00:ec2::1": {true, true},
	} {
		ip := netip.MustParseAddr(address)
		if got := [2]bool{offLimits(ip, false), offLimits(ip, true)}; got != want {
			t.Errorf("%s: got %v, want %v", address, got, want)
		}
	}
}

func TestHandshakeIsSharedAndSparesLoopback(t *testing.T) {
	var connections atomic.Int32
	server := httptest.NewUnstartedServer(http.NotFoundHandler())
	server.Config.ConnState = func(_ net.Conn, state http.ConnState) {
		if state == http.StateNew {
			connections.Add(1)
		}
	}
	server.StartTLS()
	defer server.Close()
	prober := NewProber(time.Minute, time.Hour)
	target := facts.TLSTarget{Address: server.Listener.Addr().String()}

	if result := prober.Handshake(t.Context(), target); !errors.Is(result.Err, facts.ErrOffLimits) {
		t.Errorf("a webhook on loopback: %v", result.Err)
	}
	target.Named = true
	for range 3 {
		if result := prober.Handshake(t.Context(), target); result.Err != nil || !result.Chain[0].Equal(server.Certificate()) {
			t.Errorf("got %+v", result)
		}
	}
	if connections.Load() != 1 {
		t.Errorf("%d connections, want 1", connections.Load())
	}
}
