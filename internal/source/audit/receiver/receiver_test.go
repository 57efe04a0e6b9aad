package receiver

import (
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/blindspotexporter/blindspot-exporter/internal/finding"
	"github.com/blindspotexporter/blindspot-exporter/internal/source/audit/audittest"
	"github.com/blindspotexporter/blindspot-exporter/internal/source/audit/input/inputtest"
)

func newReceiver(t *testing.T, options Options) (*Receiver, *inputtest.Sink) {
	t.Helper()
	sink := new(inputtest.Sink)
	options.Address, options.MaxSilence = "127.0.0.1:0", 10*time.Minute
	r, err := New(options, sink)
	if err != nil {
		t.Fatal(err)
	}
	return r, sink
}

func post(r *Receiver, path, body string, headers ...string) *httptest.ResponseRecorder {
	request := httptest.NewRequest(http.MethodPost, path, strings.NewReader(body))
	for header := range slices.Chunk(headers, 2) {
		request.Header.Set(header[0], header[1])
	}
	recorder := httptest.NewRecorder()
	r.ServeHTTP(recorder, request)
	return recorder
}

func write(t *testing.T, content []byte) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "file")
	if err := os.WriteFile(path, content, 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

func wantNoGap(t *testing.T, r *Receiver) {
	t.Helper()
	if err := r.Poll(t.Context()); err != nil {
		t.Fatal(err)
	}
}

func TestSenderThatStopsIsAGap(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r, _ := newReceiver(t, Options{Insecure: true, TokenFile: write(t, []byte("key"))})
		audittest.WantGap(t, r.Poll(t.Context()), finding.NoEvents, "posted to 127.0.0.1:0 yet", "audit.receiver")
		post(r, "/", audittest.Line(1, 200), "Authorization", "Bearer key")
		time.Sleep(10*time.Minute - time.Second)
		wantNoGap(t, r)

		post(r, "/", audittest.Line(2, 200), "Authorization", "Bearer wrong")
		time.Sleep(time.Second)
		audittest.WantGap(t, r.Poll(t.Context()), finding.NoEvents,
			"since 2000-01-01T00:00:00Z", "audit.receiver", "--audit.max-silence")
		post(r, "/", audittest.Line(3, 200), "Authorization", "Bearer key")
		wantNoGap(t, r)
	})
}

func TestSilenceAmongPeersIsNotProbeable(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r, _ := newReceiver(t, Options{Insecure: true, Peers: []string{"127.0.0.1:0"}})
		audittest.WantGap(t, r.Poll(t.Context()), finding.NotProbeable)
		post(r, peerPath, `[{"ID":"1"}]`)
		wantNoGap(t, r)
		time.Sleep(10 * time.Minute)
		post(r, peerPath, "null") // a peer that tests the connection
		audittest.WantGap(t, r.Poll(t.Context()), finding.NotProbeable, "since")
	})
}

func TestPostsAreReadAfterTheyAreAnswered(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r, sink := newReceiver(t, Options{Insecure: true, TokenFile: write(t, []byte("key\r\n"))})
		refused := post(r, "/", audittest.Line(1, 403), "X-Amz-Firehose-Access-Key", "wrong")
		answer := post(r, "/", audittest.Line(2, 403), "X-Amz-Firehose-Access-Key", "key", "X-Amz-Firehose-Request-Id", "r")
		post(r, "/", "no events", "Authorization", "Bearer key")
		if refused.Code != http.StatusUnauthorized || !strings.Contains(answer.Body.String(), `"requestId":"r"`) {
			t.Errorf("got status %d, then %s", refused.Code, answer.Body)
		}
		go r.work(t.Context())
		synctest.Wait()
		if got := sink.TakeIDs(); got != "shared:2" || sink.Counts().Bad != 1 || r.backlog.chunks != 0 {
			t.Errorf("delivered %q and counted %+v, with %d chunks queued", got, sink.Counts(), r.backlog.chunks)
		}
	})
}

func TestFullQueueDropsInsteadOfWaiting(t *testing.T) {
	r, sink := newReceiver(t, Options{Insecure: true}) // nothing works the queue off
	for range 3 {
		if answer := post(r, "/", strings.Repeat(" ", maxQueued*2/5)); answer.Code != http.StatusOK {
			t.Errorf("status %d", answer.Code)
		}
	}
	if sink.Counts().Dropped != 1 || len(r.queue) != 2 || r.backlog.chunks*chunkSize > maxQueued*9/10 {
		t.Errorf("%+v, with %d batches of %d chunks queued", sink.Counts(), len(r.queue), r.backlog.chunks)
	}
	answer := post(r, "/", strings.Repeat(" ", maxQueued*2/5), "X-Amz-Firehose-Request-Id", "r")
	if answer.Code != http.StatusServiceUnavailable || !strings.Contains(answer.Body.String(), `"requestId":"r"`) {
		t.Errorf("Firehose is not told to send it again: %d %s", answer.Code, answer.Body)
	}
}

func TestStalledPostsGiveWayToAWholeOne(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r, sink := newReceiver(t, Options{Insecure: true})
		go r.work(t.Context())
		for range 4 {
			rest, sender := io.Pipe()
			defer sender.CloseWithError(io.ErrUnexpectedEOF)
			body := io.MultiReader(strings.NewReader(strings.Repeat(" ", maxQueued/4)), rest)
			go r.ServeHTTP(httptest.NewRecorder(), httptest.NewRequest(http.MethodPost, "/", body))
			synctest.Wait()
		}
		post(r, "/", audittest.Line(1, 403))
		synctest.Wait()
		if got := sink.TakeIDs(); got != "shared:1" {
			t.Errorf("delivered %q", got)
		}
	})
}

func TestUnsafeOrBrokenCredentialsAreRefused(t *testing.T) {
	empty := write(t, nil)
	for want, options := range map[string]Options{
		"open to anyone":              {TokenFile: empty},
		"needs --audit.tls-cert-file": {Insecure: true, ClientCAFile: empty},
		"holds no certificate":        {CertFile: empty, ClientCAFile: empty},
		"missing or empty":            {CertFile: empty, TokenFile: empty},
		"--audit.tls-key-file: ":      {Insecure: true, CertFile: empty, KeyFile: empty},
	} {
		if _, err := New(options, new(inputtest.Sink)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}
