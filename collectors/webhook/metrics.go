package webhook

import (
	"cmp"
	"slices"
	"time"

	"github.com/blindspotexporter/blindspot-exporter/internal/metric"
)

const (
	successMetric  = "blindspot_webhook_probe_success"
	durationMetric = "blindspot_webhook_probe_duration_seconds"
	portMetric     = "blindspot_webhook_target_port"
)

func (*collector) Metrics() []metric.Family {
	hook := func(more ...string) []string { return append([]string{"kind", "name", "item"}, more...) }
	return []metric.Family{
		{Name: successMetric, Help: "Whether every endpoint answered, by vantage: direct or apiserver. Absent where a vantage could not be used.", Labels: hook("vantage")},
		{Name: durationMetric, Help: "Duration of the slowest endpoint's probe.", Labels: hook("vantage")},
		{Name: portMetric, Help: "The port that the API server dials: the pod's, not the Service's.", Labels: hook()},
	}
}

func measure(samples metric.Samples, o *observation) {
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
		add(durationMetric, duration(slowest).Seconds(), name)
	}
	vantage("direct", probe.answersDirectly, probe.failsDirectly, func(p probe) time.Duration { return p.direct.Duration })
	vantage("apiserver", probe.answersAPIServer, probe.failsAPIServer, func(p probe) time.Duration { return p.viaAPIServer.duration })
	if len(o.probes) > 0 {
		add(portMetric, float64(append(o.probes.where(probe.failsAPIServer), o.probes...)[0].Port))
	}
}
