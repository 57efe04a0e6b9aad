// Package audittest has records and assertions for the tests of the audit packages.
package audittest

import (
	"bytes"
	"compress/gzip"
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"

	"github.com/blindspotexporter/blindspot-exporter/internal/finding"
)

// Time is when every Line was received.
const Time = "2024-05-06T07:08:09.000000Z"

// Line is an event as the API server logs it, without the newline.
func Line(id, code int) string {
	decision := "allow"
	if code == http.StatusForbidden {
		decision = "forbid"
	}
	return fmt.Sprintf(`{"kind":"Event","apiVersion":"audit.k8s.io/v1","level":"Metadata","auditID":"%d",`+
		`"stage":"ResponseComplete","verb":"list","user":{"username":"bob"},`+
		`"objectRef":{"resource":"jobs","namespace":"shop","apiGroup":"batch"},`+
		`"responseStatus":{"metadata":{},"code":%d},"requestReceivedTimestamp":%q,`+
		`"annotations":{"authorization.k8s.io/decision":%q}}`, id, code, Time, decision)
}

// Gzip compresses s.
func Gzip(s string) string {
	var b bytes.Buffer
	w := gzip.NewWriter(&b)
	_, _ = io.WriteString(w, s)
	_ = w.Close()
	return b.String()
}

// WantGap fails the test unless err is a gap with the cause and all the phrases.
func WantGap(t *testing.T, err error, cause finding.GapCause, phrases ...string) {
	t.Helper()
	if !finding.IsGap(err, cause) {
		t.Fatalf("got %#v, want a gap with the cause %s", err, cause)
	}
	for _, phrase := range phrases {
		if !strings.Contains(err.Error(), phrase) {
			t.Errorf("no %q in %q", phrase, err)
		}
	}
}
