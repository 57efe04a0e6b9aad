package pubsub

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptrace"
	"os"
	"sync/atomic"
	"time"

	"golang.org/x/oauth2"
	"golang.org/x/oauth2/google"

	"github.com/blindspotexporter/blindspot-exporter/internal/finding"
	"github.com/blindspotexporter/blindspot-exporter/internal/source/audit/decode"
	"github.com/blindspotexporter/blindspot-exporter/internal/source/audit/input"
)

const scope = "https://www.googleapis.com/auth/pubsub"

func newClient(ctx context.Context, credentials string) (*http.Client, error) {
	switch credentials {
	case "":
		return nil, errors.New(
			"--audit.pubsub.credentials must be metadata, for Workload Identity, or a service account's key file")
	case "metadata":
		return oauth2.NewClient(ctx, google.ComputeTokenSource("", scope)), nil
	}
	key, err := os.ReadFile(credentials)
	if err != nil {
		return nil, err
	}
	account, err := google.JWTConfigFromJSON(key, scope)
	if err != nil {
		return nil, fmt.Errorf("--audit.pubsub.credentials: %s is not a service account's key", credentials)
	}
	// A token request does not end with the call that needs it, so it has a timeout of its own.
	limited := context.WithValue(ctx, oauth2.HTTPClient, &http.Client{Timeout: callPatience})
	return oauth2.NewClient(ctx, account.TokenSource(limited)), nil
}

// call posts to a method of the subscription. sent says that the request went out.
func (p *Input) call(
	ctx context.Context, method string, body []byte, timeout time.Duration,
) (sent bool, answer []byte, err error) {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	var wrote atomic.Bool
	ctx = httptrace.WithClientTrace(ctx, &httptrace.ClientTrace{WroteHeaders: func() { wrote.Store(true) }})
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, p.url+":"+method, bytes.NewReader(body))
	if err != nil {
		return false, nil, err
	}
	request.Header.Set("Content-Type", "application/json")
	response, err := p.client.Do(request)
	if refused, ok := errors.AsType[*oauth2.RetrieveError](err); ok { // its text is the answer's body
		return false, nil, fmt.Errorf("the token request got status %d", refused.Response.StatusCode)
	} else if err != nil {
		return wrote.Load(), nil, err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return true, nil, statusGap(response.StatusCode)
	}
	answer, err = io.ReadAll(io.LimitReader(response.Body, 2*decode.MaxRecord))
	return true, answer, err
}

func statusGap(status int) error {
	causes := map[int]finding.GapCause{
		http.StatusUnauthorized:    finding.Unauthorized,
		http.StatusForbidden:       finding.Forbidden,
		http.StatusNotFound:        finding.NotFound,
		http.StatusTooManyRequests: finding.Throttled,
	}
	return input.Gap(cmp.Or(causes[status], finding.Failed), fmt.Sprintf(
		"Pub/Sub answers status %d. Check that %s names a subscription that exists, "+
			"and that the exporter has roles/pubsub.subscriber on it.", status, setting))
}
