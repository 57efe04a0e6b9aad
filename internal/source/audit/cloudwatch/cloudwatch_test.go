package cloudwatch

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/blindspotexporter/blindspot-exporter/internal/finding"
	"github.com/blindspotexporter/blindspot-exporter/internal/source/audit/audittest"
	"github.com/blindspotexporter/blindspot-exporter/internal/source/audit/input/inputtest"
)

// newInput reads from a local server, with static credentials and no metadata look-ups.
func newInput(t *testing.T, server *httptest.Server, sink *inputtest.Sink) *Input {
	t.Helper()
	for name, value := range map[string]string{
		"AWS_ACCESS_KEY_ID": "test", "AWS_SECRET_ACCESS_KEY": "test", "AWS_REGION": "eu-west-1", "AWS_EC2_METADATA_DISABLED": "true",
		"AWS_MAX_ATTEMPTS": "1", "AWS_PROFILE": "", "AWS_CONFIG_FILE": os.DevNull, "AWS_SHARED_CREDENTIALS_FILE": os.DevNull,
	} {
		t.Setenv(name, value)
	}
	in, err := New(t.Context(), Options{Group: "g", Endpoint: server.URL, Lookback: time.Hour, Follow: true}, sink)
	if err != nil {
		t.Fatal(err)
	}
	return in
}

func TestEveryPageAndLateEventIsReadOnce(t *testing.T) {
	now := time.Now().Add(time.Second).UnixMilli()
	event := func(id int, age time.Duration) string {
		return fmt.Sprintf(`{"eventId":"%d","timestamp":%d,"ingestionTime":%d,"message":%s}`, id, now-age.Milliseconds(), now+60_000, strconv.Quote(audittest.Line(id, 403)))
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
	var sink inputtest.Sink
	in := newInput(t, server, &sink)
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
		err := in.Poll(t.Context())
		if got := sink.TakeIDs(); got != step.want || !strings.Contains(fmt.Sprint(err), step.gap) {
			t.Errorf("got %q and %v, want %q and %s", got, err, step.want, step.gap)
		}
	}
	if sink.Counts().Events != 3 {
		t.Errorf("counts: %+v", sink.Counts())
	}
}

func TestRefusalIsAGapThatSaysWhatToChange(t *testing.T) {
	for code, want := range map[string]struct {
		cause  finding.GapCause
		phrase string
	}{
		"AccessDeniedException":       {finding.Forbidden, "logs:FilterLogEvents on g"},
		"ResourceNotFoundException":   {finding.NotFound, "audit.cloudwatch.group in the chart"},
		"ThrottlingException":         {finding.Throttled, "--interval (extraArgs in the chart)"},
		"UnrecognizedClientException": {finding.Unreachable, "Check the AWS credentials"},
	} {
		server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
			w.WriteHeader(http.StatusBadRequest)
			fmt.Fprintf(w, `{"__type":%q}`, code)
		}))
		audittest.WantGap(t, newInput(t, server, new(inputtest.Sink)).Poll(t.Context()), want.cause, want.phrase)
		server.Close()
	}
}
