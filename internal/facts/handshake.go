package facts

import (
	"crypto/x509"
	"errors"
	"strings"
	"time"

	"github.com/blindspotexporter/blindspot-exporter/internal/finding"
)

// ErrOffLimits is returned, without dialling, for an address that is never probed.
var ErrOffLimits = errors.New("the address is on loopback or link-local, and is not probed")

// TLSTarget is a TLS server.
type TLSTarget struct {
	Address    string
	ServerName string
	// Named is true if the user named the address, which may then be on loopback.
	Named bool
}

// Handshake is the outcome of a TLS handshake.
type Handshake struct {
	// Chain is set if the server presented one, even if it then refused us as a client.
	Chain    []*x509.Certificate
	Err      error
	Duration time.Duration
}

// ConnectionCause classifies the text of a connection error, ours or one that the API
// server reports. It returns "" for anything else.
func ConnectionCause(message string) finding.Cause {
	for _, known := range []struct {
		phrase string
		cause  finding.Cause
	}{
		{"no such host", finding.CauseDNS}, {"lookup ", finding.CauseDNS},
		{"connection refused", finding.CauseRefused},
		{"no route to host", finding.CauseNoRoute}, {"network is unreachable", finding.CauseNoRoute}, {"operation not permitted", finding.CauseNoRoute},
		{"does not look like a TLS handshake", finding.CauseNotTLS}, {"HTTP response to HTTPS client", finding.CauseNotTLS},
		{"connection reset", finding.CauseReset}, {"EOF", finding.CauseReset}, {"broken pipe", finding.CauseReset},
		{"i/o timeout", finding.CauseTimeout}, {"deadline exceeded", finding.CauseTimeout}, {"handshake timeout", finding.CauseTimeout},
		{"timed out", finding.CauseTimeout}, {"request canceled while waiting", finding.CauseTimeout},
	} {
		if strings.Contains(message, known.phrase) {
			return known.cause
		}
	}
	return ""
}
