package metadata

import (
	"slices"

	"github.com/blindspotexporter/blindspot-exporter/collectors"
	"github.com/blindspotexporter/blindspot-exporter/internal/finding"
	"github.com/blindspotexporter/blindspot-exporter/internal/metric"
)

const (
	reachableMetric = "blindspot_metadata_reachable"
	expectedMetric  = "blindspot_metadata_expected_reachable"
	failuresMetric  = "blindspot_metadata_failure_ratio"
	stageMetric     = "blindspot_metadata_stage_success"
	durationMetric  = "blindspot_metadata_stage_duration_seconds"
)

func families() []metric.Family {
	from, stage := []string{"provider", "node", "vantage"}, []string{"provider", "node", "vantage", "stage"}
	return []metric.Family{
		{Name: reachableMetric, Help: "Whether the metadata service gave its usual answer.", Labels: from},
		{Name: expectedMetric, Help: "1 for --metadata.expect=reachable, 0 for blocked.", Labels: from},
		{Name: failuresMetric, Help: "Share of the last ten attempts that got no usual answer.", Labels: from},
		{Name: stageMetric, Help: "Whether a stage (name, connect, token, answer) succeeded. Stages that were not reached are absent.", Labels: stage},
		{Name: durationMetric, Help: "How long a stage took.", Labels: stage},
	}
}

func measure(o observation, _ []finding.Finding) collectors.Measurements {
	samples := metric.Samples{}
	samples.Add(reachableMetric, metric.Bool(o.last().ok()), o.provider, o.node, o.vantage)
	samples.Add(expectedMetric, metric.Bool(!o.expectBlocked), o.provider, o.node, o.vantage)
	failures := len(slices.DeleteFunc(slices.Clone(o.recent), func(ok bool) bool { return ok }))
	samples.Add(failuresMetric, float64(failures)/float64(len(o.recent)), o.provider, o.node, o.vantage)
	for _, s := range o.attempt.Value {
		samples.Add(stageMetric, metric.Bool(s.ok()), o.provider, o.node, o.vantage, s.stage)
		samples.Add(durationMetric, s.duration.Seconds(), o.provider, o.node, o.vantage, s.stage)
	}
	return collectors.Measurements{Samples: samples}
}
