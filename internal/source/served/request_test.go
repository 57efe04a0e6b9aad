package served

import (
	"crypto/x509"
	"errors"
	"io"
	"net/http"
	"net/http/httptest"
	"testing"
	"time"

	"github.com/blindspotexporter/blindspot-exporter/internal/facts"
)

func serve(t *testing.T, handler http.HandlerFunc) (*httptest.Server, facts.TLSTarget) {
	server := httptest.NewTLSServer(handler)
	t.Cleanup(server.Close)
	return server, facts.TLSTarget{Address: server.Listener.Addr().String(), ServerName: "127.0.0.1", Named: true}
}

func TestPostVerifiesTheServerAndLimitsTheAnswer(t *testing.T) {
	server, target := serve(t, func(w http.ResponseWriter, r *http.Request) { _, _ = io.Copy(w, r.Body) })
	prober := NewProber(time.Minute, 0)
	request := Request{Target: target, URL: server.URL, Roots: x509.NewCertPool(), Body: []byte("abcdef"), Limit: 3}
	if _, err := prober.Post(t.Context(), request); err == nil {
		t.Error("an untrusted server got the request")
	}
	request.Roots.AddCert(server.Certificate())
	if got, err := prober.Post(t.Context(), request); err != nil || got.Status != http.StatusOK || string(got.Body) != "abc" {
		t.Errorf("got %+v, %v", got, err)
	}
	request.Target.Named = false
	if _, err := prober.Post(t.Context(), request); !errors.Is(err, facts.ErrOffLimits) {
		t.Errorf("a webhook on loopback: %v", err)
	}
}

func TestOnlyAServerThatNeverAnswersHangs(t *testing.T) {
	_, answering := serve(t, http.NotFound)
	_, hung := serve(t, func(_ http.ResponseWriter, r *http.Request) { <-r.Context().Done() })
	if NewProber(time.Minute, 0).Hangs(t.Context(), answering) {
		t.Error("a server that answers was said to hang")
	}
	if !NewProber(3*time.Second, 0).Hangs(t.Context(), hung) {
		t.Error("a hung server went unnoticed")
	}
}

func TestPostFollowsRedirectsOnlyWithinTheServer(t *testing.T) {
	other, _ := serve(t, func(http.ResponseWriter, *http.Request) { t.Error("another server was dialled") })
	server, target := serve(t, func(w http.ResponseWriter, r *http.Request) {
		switch r.URL.Path {
		case "/moved":
			http.Redirect(w, r, "/here", http.StatusTemporaryRedirect)
		case "/loop":
			http.Redirect(w, r, "/loop", http.StatusPermanentRedirect)
		case "/get":
			http.Redirect(w, r, "/here", http.StatusFound)
		case "/away":
			http.Redirect(w, r, other.URL, http.StatusTemporaryRedirect)
		}
	})
	roots := x509.NewCertPool()
	roots.AddCert(server.Certificate())
	for path, want := range map[string]int{"/moved": 200, "/loop": 308, "/get": 302, "/away": 0} {
		got, err := NewProber(time.Minute, 0).Post(t.Context(), Request{Target: target, URL: server.URL + path, Roots: roots, Body: []byte("a")})
		if got.Status != want || errors.Is(err, ErrElsewhere) != (want == 0) {
			t.Errorf("%s: got %d, %v", path, got.Status, err)
		}
	}
}
