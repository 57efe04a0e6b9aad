package audit

import (
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"
)

// recorded returns a stream, and what takes the IDs that it has delivered since; replayed ones are in brackets.
func recorded(t *testing.T, options Options) (*Stream, func() string) {
	t.Helper()
	options.Follow = true
	stream, err := New(t.Context(), options)
	if err != nil {
		t.Fatal(err)
	}
	var ids []string
	stream.Subscribe(func(e Event) { ids = append(ids, map[bool]string{true: "[" + e.ID + "]", false: e.ID}[e.Replayed]) })
	return stream, func() string {
		defer func() { ids = nil }()
		return strings.Join(ids, " ")
	}
}

func TestFileIsFollowedThroughRotationAndRestart(t *testing.T) {
	folder := t.TempDir()
	path := filepath.Join(folder, "audit.log")
	options := Options{Files: []string{path}, PositionFile: filepath.Join(folder, "position")}
	write := func(name, content string) error {
		file, err := os.OpenFile(name, os.O_APPEND|os.O_CREATE|os.O_WRONLY, 0o600)
		if err != nil {
			return err
		}
		_, err = file.WriteString(content)
		// The kernel stamps files by a coarse clock, and these steps take no time.
		return errors.Join(err, file.Close(), os.Chtimes(name, time.Time{}, time.Now()))
	}
	log := func(id int) error { return write(path, line(id+100, 200)+"\n"+line(id, 403)+"\n") }
	content := func(name string) string {
		data, _ := os.ReadFile(name)
		return string(data)
	}
	backup := filepath.Join(folder, "audit-2024-05-06T07-08-09.000.log")
	_ = write(path+".9", line(99, 403))
	stream, delivered := recorded(t, options)
	step := func(name, want string, errs ...error) {
		t.Helper()
		stream.seen.young = nil // so that only the positions keep an event from coming twice
		if err := errors.Join(append(errs, stream.inputs[0].poll(t.Context()))...); err != nil {
			t.Fatalf("%s: %v", name, err)
		}
		if got := delivered(); got != want {
			t.Fatalf("%s: got %q, want %q", name, got, want)
		}
	}
	step("what was there before", "[1]", log(1))
	step("half a line", "", write(path, line(2, 403)[:100]))
	step("its other half", "2", write(path, line(2, 403)[100:]+"\n"))
	step("rename", "3 4", log(3), os.Rename(path, backup), log(4))
	step("compression of the backup", "", write(backup+".gz", gzipped(content(backup))), os.Remove(backup))
	step("copy and truncate, then longer than before", "5 6 7 8", log(5), write(path+".1", content(path)), os.Truncate(path, 0), log(6), log(7), log(8))
	step("two rotations between polls", "9 10 11", log(9), os.Rename(path, path+".3"), log(10), os.Rename(path, path+".2"), log(11))
	if stream.counts != (Counts{Events: 21}) {
		t.Errorf("counts: %+v", stream.counts)
	}

	if err := errors.Join(log(12), os.Rename(path, path+".4"), log(13)); err != nil {
		t.Fatal(err)
	}
	stream, delivered = recorded(t, options)
	step("restart, with a rotation meanwhile", "[1] [2] [3] [4] [5] [6] [7] [8] [9] [10] [11] 12 13")
}

func TestInputWithoutEventsSaysSo(t *testing.T) {
	stream, _ := New(t.Context(), Options{Files: []string{"-", "missing.log"}, Stdin: strings.NewReader(`{"level":"info","msg":"hello"}`)})
	_, err := stream.Read(t.Context())
	for _, want := range []string{"Standard input holds no audit events", "missing.log cannot be read"} {
		if !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("no %q in %v", want, err)
		}
	}
}

func TestOneSubscribersPanicCostsTheOthersNothing(t *testing.T) {
	var log strings.Builder
	stream, _ := New(t.Context(), Options{Files: []string{"-"}, Stdin: strings.NewReader(line(1, 403) + line(2, 403)), Logger: slog.New(slog.NewTextHandler(&log, nil))})
	var ids []string
	stream.Subscribe(func(Event) { panic("boom") })
	stream.Subscribe(func(e Event) { ids = append(ids, e.ID) })
	if counts, err := stream.Read(t.Context()); err != nil || len(ids) != 2 || counts.Bad != 2 || !strings.Contains(log.String(), "boom") {
		t.Errorf("delivered %v, counted %+v, %v, logged %s", ids, counts, err, &log)
	}
}

func TestCloudWatchPagesAndCatchesUp(t *testing.T) {
	for name, value := range map[string]string{
		"AWS_ACCESS_KEY_ID": "test", "AWS_SECRET_ACCESS_KEY": "test", "AWS_REGION": "eu-west-1", "AWS_EC2_METADATA_DISABLED": "true",
		"AWS_MAX_ATTEMPTS": "1", "AWS_PROFILE": "", "AWS_CONFIG_FILE": os.DevNull, "AWS_SHARED_CREDENTIALS_FILE": os.DevNull,
	} {
		t.Setenv(name, value)
	}
	now := time.Now().Add(time.Second).UnixMilli()
	event := func(id int, age time.Duration) string {
		return fmt.Sprintf(`{"eventId":"%d","timestamp":%d,"ingestionTime":%d,"message":%s}`, id, now-age.Milliseconds(), now+60_000, strconv.Quote(line(id, 403)))
	}
	const throttled = `{"__type":"ThrottlingException"}`
	answers := make(chan string, 10)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		var request struct {
			FilterPattern, LogStreamNamePrefix string
			StartTime                          int64
		}
		if _ = json.NewDecoder(r.Body).Decode(&request); !strings.Contains(request.FilterPattern, "403") || request.LogStreamNamePrefix != "kube-apiserver-audit" || request.StartTime > now-(4*time.Minute).Milliseconds() {
			t.Errorf("the request is unfiltered, or would miss late events: %+v", request)
		}
		answer := <-answers
		if answer == throttled {
			w.WriteHeader(http.StatusBadRequest)
		}
		_, _ = io.WriteString(w, answer)
	}))
	defer server.Close()
	stream, delivered := recorded(t, Options{CloudWatch: CloudWatchOptions{Group: "g", Endpoint: server.URL, Lookback: time.Hour}})
	for _, step := range []struct {
		pages     []string
		want, gap string
	}{
		{[]string{`{"events":[],"nextToken":"a"}`, `{"events":[` + event(1, 0) + `],"nextToken":"b"}`, throttled}, "1", "throttles"},
		{[]string{`{"events":[` + event(1, 0) + "," + event(2, 0) + `]}`}, "2", "<nil>"},
		{[]string{`{"events":[` + event(3, 3*time.Minute) + "," + event(1, 0) + `]}`}, "3", "<nil>"},
	} {
		for _, page := range step.pages {
			answers <- page
		}
		err := stream.inputs[0].poll(t.Context())
		if got := delivered(); got != step.want || !strings.Contains(fmt.Sprint(err), step.gap) {
			t.Errorf("got %q and %v, want %q and %s", got, err, step.want, step.gap)
		}
	}
	if stream.counts.Events != 3 {
		t.Errorf("counts: %+v", stream.counts)
	}
}

func TestPubSubAcknowledgesWhatItRead(t *testing.T) {
	message := fmt.Sprintf(`{"receivedMessages":[{"ackId":"a","message":{"data":%q}}]}`, base64.StdEncoding.EncodeToString([]byte(line(1, 403))))
	var acknowledgements atomic.Int32
	mux := http.NewServeMux()
	mux.HandleFunc("/computeMetadata/v1/instance/service-accounts/default/token", func(w http.ResponseWriter, _ *http.Request) {
		fmt.Fprint(w, `{"access_token":"granted","expires_in":3600,"token_type":"Bearer"}`)
	})
	mux.HandleFunc("POST /v1/projects/p/subscriptions/s:pull", func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("Authorization") != "Bearer granted" {
			w.WriteHeader(http.StatusUnauthorized)
		}
		fmt.Fprint(w, map[bool]string{true: message, false: "{}"}[acknowledgements.Load() < 2])
	})
	mux.HandleFunc("POST /v1/projects/p/subscriptions/s:acknowledge", func(w http.ResponseWriter, r *http.Request) {
		if body, _ := io.ReadAll(r.Body); string(body) != `{"ackIds":["a"]}` || acknowledgements.Add(1) == 1 {
			w.WriteHeader(http.StatusServiceUnavailable)
		}
	})
	server := httptest.NewServer(mux)
	defer server.Close()
	t.Setenv("GCE_METADATA_HOST", server.Listener.Addr().String())
	stream, delivered := recorded(t, Options{PubSub: PubSubOptions{Subscription: "projects/p/subscriptions/s", Endpoint: server.URL, Credentials: "metadata"}})
	first, second := stream.inputs[0].poll(t.Context()), stream.inputs[0].poll(t.Context())
	if got := delivered(); got != "1" || !strings.Contains(fmt.Sprint(first), "status 503") || second != nil || acknowledgements.Load() != 2 {
		t.Errorf("got %q, then %v and %v", got, first, second)
	}
}

func TestReceiverDropsInsteadOfWaiting(t *testing.T) {
	stream, _ := recorded(t, Options{})
	r := &receiver{stream: stream, queue: make(chan [][]byte, 1024)} // nothing works the queue off
	for range 3 {
		recorder := httptest.NewRecorder()
		r.ServeHTTP(recorder, httptest.NewRequest(http.MethodPost, "/", strings.NewReader(strings.Repeat(" ", maxQueued*2/5))))
		if recorder.Code != http.StatusOK {
			t.Errorf("status %d", recorder.Code)
		}
	}
	if stream.counts.Dropped != 1 || len(r.queue) != 2 || r.queued.Load() > maxQueued*9/10 {
		t.Errorf("%+v, with %d batches of %d bytes queued", stream.counts, len(r.queue), r.queued.Load())
	}
}
