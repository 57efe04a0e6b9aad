package apiserver

import (
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"
)

func TestProxyOutcome(t *testing.T) {
	for _, test := range []struct {
		code          int
		message, want string
	}{
		{404, "", "<nil>"},
		{403, `User "system:anonymous" cannot get path "/blindspot-probe"`, "<nil>"},
		{500, "invalid upgrade response: status code 200", "<nil>"},
		{500, "error dialing backend: remote error: tls: bad certificate", "<nil>"},
		{500, "error dialing backend: dial tcp: connection refused", "*facts.ProxyError"},
		{403, `cannot get resource "pods/proxy"`, "*finding.Gap"},
		{500, "etcdserver: request timed out", "*finding.Gap"},
		{429, "", "*finding.Gap"},
	} {
		body := fmt.Sprintf(`{"kind": "Status", "message": %q}`, test.message)
		response := &http.Response{StatusCode: test.code, Header: http.Header{"Audit-Id": {"1"}}, Body: io.NopCloser(strings.NewReader(body))}
		if got := fmt.Sprintf("%T", proxyOutcome(response, "pods", "a")); got != test.want {
			t.Errorf("%+v: got %s", test, got)
		}
	}
}
