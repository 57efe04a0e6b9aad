package served

import (
	"bytes"
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"io"
	"net"
	"net/http"
	"net/http/httptrace"
	"sync/atomic"

	"github.com/blindspotexporter/blindspot-exporter/internal/facts"
)

// Request is JSON to post to one endpoint.
type Request struct {
	// Target is dialled, whatever host URL names.
	Target         facts.TLSTarget
	URL, UserAgent string
	// Roots must verify the server before anything is sent.
	Roots *x509.CertPool
	Body  []byte
	// Limit is how many bytes of the answer are read.
	Limit int64
}

// Response is the answer to a Request.
type Response struct {
	Status int
	Body   []byte
}

// ErrElsewhere is a redirect to another server, which is never dialled.
var ErrElsewhere = errors.New("it redirects to another server")

// checkRedirect follows what the API server's client would, for as long as the request stays a POST.
func checkRedirect(next *http.Request, via []*http.Request) error {
	const mostRequests = 10 // as in net/http
	switch {
	case next.Method != http.MethodPost || len(via) >= mostRequests:
		return http.ErrUseLastResponse
	case next.URL.Scheme != via[0].URL.Scheme || next.URL.Host != via[0].URL.Host:
		return ErrElsewhere
	}
	return nil
}

// Post sends a request with no credentials, and follows redirects within the server. Only the context limits its time.
func (*Prober) Post(ctx context.Context, r Request) (Response, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, r.URL, bytes.NewReader(r.Body))
	if err != nil {
		return Response{}, err
	}
	request.Header = http.Header{
		"Content-Type": {"application/json"}, "Accept": {"application/json"}, "User-Agent": {r.UserAgent},
	}
	client := http.Client{Transport: transport(r.Target, &tls.Config{RootCAs: r.Roots}), CheckRedirect: checkRedirect}
	response, err := client.Do(request)
	if err != nil {
		return Response{}, err
	}
	defer response.Body.Close()
	body, err := io.ReadAll(io.LimitReader(response.Body, r.Limit))
	return Response{Status: response.StatusCode, Body: body}, err
}

// Hangs reports whether the server finishes a handshake, and then leaves a GET of facts.ProbePath unanswered.
func (p *Prober) Hangs(ctx context.Context, target facts.TLSTarget) bool {
	ctx, cancel := context.WithTimeout(ctx, p.timeout)
	defer cancel()
	var sent atomic.Bool
	ctx = httptrace.WithClientTrace(ctx, &httptrace.ClientTrace{WroteHeaders: func() { sent.Store(true) }})
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, "https://"+target.Address+facts.ProbePath, http.NoBody)
	if err != nil {
		return false
	}
	unverified := &tls.Config{InsecureSkipVerify: true} //nolint:gosec // nothing is sent or believed
	response, err := transport(target, unverified).RoundTrip(request)
	// Hanging up can wake the server's handler, whose answer may then still arrive. That one is too late to count.
	outOfTime := ctx.Err() != nil
	if err == nil {
		_ = response.Body.Close()
	}
	return sent.Load() && outOfTime
}

// transport reaches one endpoint, by HTTP/1.1 like the API server, through no proxy.
func transport(target facts.TLSTarget, config *tls.Config) *http.Transport {
	const longestHeader = 64 << 10
	config.ServerName = target.ServerName
	return &http.Transport{
		DialContext: func(ctx context.Context, network, _ string) (net.Conn, error) {
			return Dialer(target.Named).DialContext(ctx, network, target.Address)
		},
		TLSClientConfig: config, DisableKeepAlives: true, DisableCompression: true, MaxResponseHeaderBytes: longestHeader,
	}
}
