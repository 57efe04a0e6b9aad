package kube

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"errors"
	"io"
	"net/http"
	"slices"
	"sync"
	"time"

	dto "github.com/prometheus/client_model/go"
	"github.com/prometheus/common/expfmt"
	"github.com/prometheus/common/model"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

// Measure is something that an API server counts.
type Measure int

// Measures. Those before Refusals are counted for each hook.
const (
	Answered Measure = iota
	FailedClosed
	FailedOpen
	Calls
	Seconds
	Refusals
)

// Counter is a measure of the hooks with one Kind and CallName.
type Counter struct {
	Measure    Measure
	Kind, Name string
}

// Sample is the counters of one API server process at one time.
type Sample struct {
	Process  float64 // its start time
	At       time.Time
	Counters map[Counter]float64
}

type samples struct {
	mu     sync.Mutex
	latest Sample
}

// Metrics returns a sample that was taken after notBefore. Each one comes over a
// new connection, so that a load balancer spreads them over the replicas.
func (c *Cluster) Metrics(ctx context.Context, notBefore time.Time) (Sample, error) {
	conn, err := c.connect()
	if err != nil {
		return Sample{}, err
	}
	s := &c.samples
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.latest.At.After(notBefore) {
		return s.latest, nil
	}
	err = c.guarded(ctx, Access{Verb: "get", Path: "/metrics"}, func() error {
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

func (conn *connection) scrape(ctx context.Context) (Sample, error) {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, conn.api.Get().AbsPath("/metrics").URL().String(), http.NoBody)
	if err != nil {
		return Sample{}, err
	}
	request.Close = true
	at := time.Now()
	response, err := conn.fresh.Do(request)
	if err != nil {
		return Sample{}, err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return Sample{}, apierrors.NewGenericServerResponse(response.StatusCode, http.MethodGet, schema.GroupResource{}, "", "", 0, false)
	}
	sample, err := parseSample(response.Body)
	sample.At = at
	return sample, err
}

const (
	startTime      = "process_start_time_seconds"
	webhookPrefix  = "apiserver_admission_webhook_"
	requests       = webhookPrefix + "request_total"
	rejections     = webhookPrefix + "rejection_count"
	latency        = webhookPrefix + "admission_duration_seconds"
	conversions    = "apiserver_crd_conversion_webhook_duration_seconds"
	authorizations = "authorization_attempts_total"
)

// parseSample parses only the few lines that it needs, of several megabytes.
func parseSample(r io.Reader) (Sample, error) {
	const longestLine = 1 << 20
	wanted := []string{startTime, requests, rejections, latency + "_sum", latency + "_count", conversions + "_sum", conversions + "_count", authorizations}
	var kept bytes.Buffer
	lines := bufio.NewScanner(r)
	lines.Buffer(nil, longestLine)
	for lines.Scan() {
		line := lines.Bytes()
		if end := bytes.IndexAny(line, "{ "); end > 0 && slices.ContainsFunc(wanted, func(name string) bool { return name == string(line[:end]) }) {
			kept.Write(line)
			kept.WriteByte('\n')
		}
	}
	parser := expfmt.NewTextParser(model.UTF8Validation)
	families, err := parser.TextToMetricFamilies(&kept)
	if err = cmp.Or(lines.Err(), err); err != nil {
		return Sample{}, err
	}
	sample := Sample{Counters: map[Counter]float64{}}
	for name, family := range families {
		for _, series := range family.GetMetric() {
			sample.add(name, series)
		}
	}
	if sample.Process == 0 {
		return Sample{}, errors.New("its metrics lack " + startTime)
	}
	return sample, nil
}

// add goes by error_type and rejected. The code of a failed call differs between versions.
func (s *Sample) add(name string, series *dto.Metric) {
	label, value := map[string]string{}, series.GetUntyped().GetValue()
	for _, pair := range series.GetLabel() {
		label[pair.GetName()] = pair.GetValue()
	}
	counter := Counter{Kind: map[string]string{"admit": Mutating, "validating": Validating}[label["type"]], Name: label["name"]}
	if crd := label["crd_name"]; crd != "" {
		counter = Counter{Kind: Conversion, Name: crd}
	}
	count := func(measure Measure) {
		counter.Measure = measure
		s.Counters[counter] += value
	}
	either := func(answered bool, failed Measure) {
		if answered {
			failed = Answered
		}
		count(failed)
	}
	switch name {
	case startTime:
		s.Process = value
	case requests:
		// Unlike fail_open_count, this also sees the calls that the client gave up on.
		if label["rejected"] == "false" {
			either(label["code"] == "200", FailedOpen)
		}
	case rejections:
		either(label["error_type"] == "no_error", FailedClosed)
	case conversions + "_count":
		either(label["succeeded"] == "true", FailedClosed)
		count(Calls)
	case latency + "_count":
		count(Calls)
	case latency + "_sum", conversions + "_sum":
		count(Seconds)
	case authorizations:
		if label["result"] == "no-opinion" || label["result"] == "denied" {
			count(Refusals)
		}
	}
}
