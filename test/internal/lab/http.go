package lab

import (
	"crypto/tls"
	"crypto/x509"
	"io"
	"log"
	"net/http"
	"sync"
	"time"

	"github.com/blindspotexporter/blindspot-exporter/internal/pki/pkitest"
)

// Client returns an HTTP client on the host.
func (h *Host) Client() *http.Client {
	return &http.Client{Timeout: 30 * time.Second, Transport: &http.Transport{DialContext: h.Dial, DisableKeepAlives: true}}
}

// TLSClient returns an HTTPS client on the host that trusts one CA.
func (h *Host) TLSClient(ca *pkitest.Pair) *http.Client {
	config := &tls.Config{RootCAs: x509.NewCertPool()}
	config.RootCAs.AddCert(ca.Certificate)
	return &http.Client{Timeout: 30 * time.Second, Transport: &http.Transport{DialContext: h.Dial, DisableKeepAlives: true, TLSClientConfig: config}}
}

// Get returns the status and body of a URL, or 0 and the error's text.
func (h *Host) Get(url string) (int, string) {
	response, err := h.Client().Get(url)
	if err != nil {
		return 0, err.Error()
	}
	defer response.Body.Close()
	body, _ := io.ReadAll(response.Body)
	return response.StatusCode, string(body)
}

// Serve serves HTTP on the host, with TLS if certificate is not nil.
func (h *Host) Serve(address string, certificate func() *tls.Certificate, handler http.Handler) *Server {
	h.t.Helper()
	server := &Server{Server: http.Server{Handler: handler, ReadHeaderTimeout: time.Minute}}
	server.ErrorLog = log.New(&server.log, "", 0)
	listener := h.Listen(address)
	if certificate != nil {
		listener = tls.NewListener(listener, &tls.Config{GetCertificate: func(*tls.ClientHelloInfo) (*tls.Certificate, error) { return certificate(), nil }})
	}
	go func() { _ = server.Serve(listener) }()
	h.t.Cleanup(func() { _ = server.Close() })
	return server
}

// Server is an HTTP server that keeps its error log.
type Server struct {
	http.Server
	log lockedBuffer
}

// Errors returns what it has logged.
func (s *Server) Errors() string {
	s.log.Lock()
	defer s.log.Unlock()
	return string(s.log.content)
}

type lockedBuffer struct {
	sync.Mutex
	content []byte
}

func (b *lockedBuffer) Write(p []byte) (int, error) {
	b.Lock()
	defer b.Unlock()
	b.content = append(b.content, p...)
	return len(p), nil
}
