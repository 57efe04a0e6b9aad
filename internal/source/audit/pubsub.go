package audit

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptrace"
	"os"
	"regexp"
	"strings"
	"sync/atomic"
	"time"

	"golang.org/x/oauth2"
	"golang.org/x/oauth2/google"

	"github.com/blindspotexporter/blindspot-exporter/internal/finding"
	"github.com/blindspotexporter/blindspot-exporter/internal/text"
)

// PubSubOptions name the subscription that a GKE cluster's log sink feeds.
type PubSubOptions struct {
	Subscription string
	// Endpoint replaces Google's, if set.
	Endpoint string
	// Credentials is "metadata" for Workload Identity, or a service account's key file.
	Credentials string
}

const pubSubScope = "https://www.googleapis.com/auth/pubsub"

type pubSub struct {
	stream *Stream
	url    string
	client *http.Client
}

func newPubSub(ctx context.Context, stream *Stream, options PubSubOptions) (*pubSub, error) {
	if !regexp.MustCompile(`^projects/[\w.:-]+/subscriptions/[\w.~+-]+$`).MatchString(options.Subscription) {
		return nil, errors.New("--audit.pubsub.subscription is not projects/PROJECT/subscriptions/NAME")
	}
	p := &pubSub{stream: stream, url: strings.TrimSuffix(cmp.Or(options.Endpoint, "https://pubsub.googleapis.com"), "/") + "/v1/" + options.Subscription}
	switch options.Credentials {
	case "":
		return nil, errors.New("--audit.pubsub.credentials must be metadata, for Workload Identity, or a service account's key file")
	case "metadata":
		p.client = oauth2.NewClient(ctx, google.ComputeTokenSource("", pubSubScope))
		return p, nil
	}
	key, err := os.ReadFile(options.Credentials)
	if err != nil {
		return nil, err
	}
	account, err := google.JWTConfigFromJSON(key, pubSubScope)
	if err != nil {
		return nil, fmt.Errorf("--audit.pubsub.credentials: %s is not a service account's key", options.Credentials)
	}
	p.client = account.Client(ctx)
	return p, nil
}

// poll acknowledges only what it has read. A message that comes again counts once.
func (p *pubSub) poll(ctx context.Context) error {
	// Google holds a pull open while there is nothing, so running out of patience is no error.
	const patience, pullsPerPoll = 20 * time.Second, 20
	for range pullsPerPoll {
		var pulled struct {
			ReceivedMessages []struct {
				AckID   string
				Message struct{ Data []byte }
			}
		}
		sent, answer, err := p.call(ctx, "pull", []byte(`{"maxMessages": 1000}`), patience)
		if sent && errors.Is(err, context.DeadlineExceeded) {
			return nil
		}
		if err = cmp.Or(err, json.Unmarshal(answer, &pulled)); err != nil || len(pulled.ReceivedMessages) == 0 {
			return asGap(err)
		}
		var ids []string
		for _, received := range pulled.ReceivedMessages {
			_, _ = p.stream.readAll(bytes.NewReader(received.Message.Data), shared)
			ids = append(ids, received.AckID)
		}
		acknowledgement, _ := json.Marshal(map[string][]string{"ackIds": ids})
		if _, _, err := p.call(ctx, "acknowledge", acknowledgement, patience); err != nil {
			return asGap(err)
		}
	}
	return nil
}

func (p *pubSub) call(ctx context.Context, method string, body []byte, timeout time.Duration) (sent bool, answer []byte, err error) {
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
		causes := map[int]finding.GapCause{http.StatusUnauthorized: finding.Unauthorized, http.StatusForbidden: finding.Forbidden, http.StatusNotFound: finding.NotFound, http.StatusTooManyRequests: finding.Throttled}
		return true, nil, &finding.Gap{Source: source, Cause: cmp.Or(causes[response.StatusCode], finding.Failed), Fix: fmt.Sprintf(
			"Pub/Sub answers status %d. Check that the subscription exists, and that the exporter has roles/pubsub.subscriber on it.", response.StatusCode)}
	}
	answer, err = io.ReadAll(io.LimitReader(response.Body, 2*maxRecord))
	return true, answer, err
}

func asGap(err error) error {
	if _, isGap := errors.AsType[*finding.Gap](err); err == nil || isGap {
		return err
	}
	return &finding.Gap{Source: source, Cause: finding.Unreachable, Fix: fmt.Sprintf("Pub/Sub cannot be read (%s). Check the credentials and the network.", text.Shorten(err.Error(), 300))}
}
