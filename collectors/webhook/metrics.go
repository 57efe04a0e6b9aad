package webhook

import (
	"cmp"
	"slices"
	"time"

	"github.com/blindspotexporter/blindspot-exporter/internal/facts"
	"github.com/blindspotexporter/blindspot-exporter/internal/finding"
	"github.com/blindspotexporter/blindspot-exporter/internal/metric"
)

const (
	successMetric      = "blindspot_webhook_probe_success"
	durationMetric     = "blindspot_webhook_probe_duration_seconds"
	portMetric         = "blindspot_webhook_target_port"
	readyMetric        = "blindspot_webhook_endpoints_ready"
	failingMetric      = "blindspot_webhook_endpoints_failing"
	timeoutMetric      = "blindspot_webhook_timeout_seconds"
	failOpenMetric     = "blindspot_webhook_fails_open"
	lastSuccessMetric  = "blindspot_webhook_last_success_timestamp_seconds"
	callsMetric        = "blindspot_webhook_calls_total"
	latencyMetric      = "blindspot_webhook_call_duration_seconds"
	failureRatioMetric = "blindspot_webhook_call_failure_ratio"
	skippedMetric      = "blindspot_webhook_recent_fail_open_calls"
)

func (*collector) Metrics() []metric.Family {
	hook := func(more ...string) []string { return append([]string{"kind", "name", "item"}, more...) }
	return []metric.Family{
		{Name: successMetric, Help: "Whether every endpoint answered, by vantage: direct, apiserver, review or dry_run. Absent where a vantage could not be used.", Labels: hook("vantage")},
		{Name: durationMetric, Help: "Duration of the slowest endpoint's probe.", Labels: hook("vantage")},
		{Name: portMetric, Help: "The port that the API server dials: the pod's, not the Service's.", Labels: hook()},
		{Name: readyMetric, Help: "Endpoints that are marked ready.", Labels: hook()},
		{Name: failingMetric, Help: "Ready endpoints that did not answer, by vantage.", Labels: hook("vantage")},
		{Name: timeoutMetric, Help: "How long the API server waits for the hook.", Labels: hook()},
		{Name: failOpenMetric, Help: "1 for failurePolicy Ignore, 0 for Fail.", Labels: hook()},
		{Name: lastSuccessMetric, Help: "When the hook last passed its probes or answered a real call, or 0.", Labels: hook()},
		{Name: callsMetric, Help: "Real calls seen in the API servers' metrics, by result: answered, failed_closed or failed_open.", Labels: hook("result"), Counter: true},
		{Name: latencyMetric, Help: "Mean duration of the real calls within --webhook.traffic-window. Absent if there were none.", Labels: hook()},
		{Name: failureRatioMetric, Help: "Share of those calls that failed, open or closed.", Labels: hook()},
		{Name: skippedMetric, Help: "How many of those calls failed open.", Labels: hook()},
	}
}

// sortWorstFirst orders hooks by their worst finding, so that the series limit keeps those.
func sortWorstFirst(observations []*observation, findings []finding.Finding) {
	finding.Sort(findings)
	urgency := map[finding.Object]int{}
	for i, f := range findings {
		urgency[f.Object] = max(urgency[f.Object], len(findings)-i)
	}
	slices.SortStableFunc(observations, func(a, b *observation) int { return cmp.Compare(urgency[b.hook.Object], urgency[a.hook.Object]) })
}

func measure(samples metric.Samples, o *observation, withTraffic bool) {
	add := func(name string, value float64, more ...string) {
		samples.Add(name, value, append([]string{o.hook.Kind, o.hook.Name, o.hook.Item}, more...)...)
	}
	vantage := func(name string, answers, fails func(probe) bool, duration func(probe) time.Duration) {
		tried := o.probes.where(func(p probe) bool { return answers(p) || fails(p) })
		if len(tried) == 0 {
			return
		}
		slowest := slices.MaxFunc(tried, func(a, b probe) int { return cmp.Compare(duration(a), duration(b)) })
		add(successMetric, metric.Bool(tried.count(fails) == 0), name)
		add(failingMetric, float64(tried.count(fails)), name)
		add(durationMetric, duration(slowest).Seconds(), name)
	}
	vantage("direct", probe.answersDirectly, probe.failsDirectly, func(p probe) time.Duration { return p.direct.Duration })
	vantage("apiserver", probe.answersAPIServer, probe.failsAPIServer, func(p probe) time.Duration { return p.viaAPIServer.duration })
	if o.review != nil && !o.review.inconclusive {
		add(successMetric, metric.Bool(o.review.answered()), "review")
		add(durationMetric, o.review.duration.Seconds(), "review")
	}
	if o.dryRun.conclusive() {
		add(successMetric, metric.Bool(o.dryRun.answered), "dry_run")
	}
	if len(o.probes) > 0 {
		add(portMetric, float64(append(o.probes.where(probe.failsAPIServer), o.probes...)[0].Port))
	}
	add(readyMetric, float64(len(o.probes)))
	add(timeoutMetric, o.hook.Timeout.Seconds())
	add(failOpenMetric, metric.Bool(o.hook.FailOpen))
	add(lastSuccessMetric, metric.Timestamp(o.history.lastSuccess))

	if !withTraffic || o.hook.Kind == facts.APIService {
		return
	}
	total, recent := o.history.total, sum(o.history.recent...)
	add(callsMetric, total.answered, "answered")
	add(callsMetric, total.failedClosed, "failed_closed")
	add(callsMetric, total.failedOpen, "failed_open")
	add(skippedMetric, recent.failedOpen)
	if recent.timed > 0 {
		add(latencyMetric, recent.latency().Seconds())
		add(failureRatioMetric, recent.failed()/max(1, recent.failed()+recent.answered))
	}
}
