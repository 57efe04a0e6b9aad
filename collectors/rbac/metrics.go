package rbac

import (
	"github.com/blindspotexporter/blindspot-exporter/internal/metric"
	"github.com/blindspotexporter/blindspot-exporter/internal/source/audit"
)

const (
	denialsMetric  = "blindspot_rbac_denials_total"
	lastSeenMetric = "blindspot_rbac_denial_last_seen_timestamp_seconds"
	overflowMetric = "blindspot_rbac_denials_overflow_total"
	recordsMetric  = "blindspot_rbac_audit_records_total"
)

func (*collector) Metrics() []metric.Family {
	request := []string{"subject", "class", "verb", "api_group", "resource", "namespace"}
	return []metric.Family{
		{Name: denialsMetric, Help: "Refused requests.", Labels: request, Counter: true},
		{Name: lastSeenMetric, Help: "When the request was last refused.", Labels: request},
		{Name: overflowMetric, Help: "Refusals of requests that --rbac.max-requests pushed out.", Counter: true},
		{Name: recordsMetric, Help: "Audit records, by whether they were read, bad or dropped.", Labels: []string{"result"}, Counter: true},
	}
}

func measure(samples metric.Samples, denials []denial, overflow int, counts audit.Counts) {
	for _, d := range denials {
		labels := []string{d.subject, string(d.class), d.access.Verb, d.access.Group, resourceOf(d.access) + d.access.Path, d.access.Namespace}
		samples.Add(denialsMetric, float64(d.counted), labels...)
		samples.Add(lastSeenMetric, metric.Timestamp(d.last), labels...)
	}
	samples.Add(overflowMetric, float64(overflow))
	samples.Add(recordsMetric, float64(counts.Events), "read")
	samples.Add(recordsMetric, float64(counts.Bad), "bad")
}
