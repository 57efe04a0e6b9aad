package apiserver

import (
	"context"
	"net/http"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/blindspotexporter/blindspot-exporter/internal/facts"
	"github.com/blindspotexporter/blindspot-exporter/internal/source/apimetrics"
)

type samples struct {
	mu     sync.Mutex
	latest facts.Sample
}

// Metrics returns a sample that was taken after notBefore. Each one comes over a
// new connection, so that a load balancer spreads them over the replicas.
func (c *Client) Metrics(ctx context.Context, notBefore time.Time) (facts.Sample, error) {
	conn, err := c.connect()
	if err != nil {
		return facts.Sample{}, err
	}
	s := &c.samples
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.latest.At.After(notBefore) {
		return s.latest, nil
	}
	err = c.guarded(ctx, facts.Access{Verb: "get", Path: "/metrics"}, func() error {
		sample, err := conn.scrape(ctx)
		if err != nil {
			gap := conn.explain(err, "apiserver-metrics", "get the non-resource URL /metrics")
			gap.Source = "apiserver-metrics"
			return gap
		}
		s.latest = sample
		return nil
	})
	return s.latest, err
}

func (conn *connection) scrape(ctx context.Context) (facts.Sample, error) {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, conn.api.Get().AbsPath("/metrics").URL().String(), http.NoBody)
	if err != nil {
		return facts.Sample{}, err
	}
	request.Close = true
	at := time.Now()
	response, err := conn.fresh.Do(request)
	if err != nil {
		return facts.Sample{}, err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return facts.Sample{}, apierrors.NewGenericServerResponse(response.StatusCode, http.MethodGet, schema.GroupResource{}, "", "", 0, false)
	}
	sample, err := apimetrics.Parse(response.Body)
	sample.At = at
	return sample, err
}
