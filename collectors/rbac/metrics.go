package rbac

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/blindspotexporter/blindspot-exporter/collectors"
	"github.com/blindspotexporter/blindspot-exporter/internal/facts"
	"github.com/blindspotexporter/blindspot-exporter/internal/metric"
)

const (
	denialsMetric   = "blindspot_rbac_denials_total"
	rateMetric      = "blindspot_rbac_denials_per_second"
	lastSeenMetric  = "blindspot_rbac_denial_last_seen_timestamp_seconds"
	overflowMetric  = "blindspot_rbac_denials_overflow_total"
	recordsMetric   = "blindspot_rbac_audit_records_total"
	apiServerMetric = "blindspot_rbac_apiserver_refusals_total"
)

func (*collector) Metrics() []metric.Family {
	request := []string{"subject", "class", "verb", "api_group", "resource", "namespace"}
	return []metric.Family{
		{Name: denialsMetric, Help: "Refused requests, by class: authorization, authentication, impersonation, escalation, finalizers, podsecurity, quota, webhook or other. Replicas each count all, so take their max.", Labels: request, Counter: true},
		{Name: rateMetric, Help: "Recent rate of the refusals, averaged over about five minutes.", Labels: request},
		{Name: lastSeenMetric, Help: "When the request was last refused.", Labels: request},
		{Name: overflowMetric, Help: "Refusals of requests that --rbac.max-requests pushed out.", Counter: true},
		{Name: recordsMetric, Help: "Audit records that were read or bad, and posted batches that were dropped.", Labels: []string{"result"}, Counter: true},
		{Name: apiServerMetric, Help: "Authorization refusals seen in the API servers' metrics. It needs no audit log, and names nobody.", Counter: true},
	}
}

func (c *collector) measure(samples metric.Samples, denials []denial, overflow int, counts facts.AuditCounts, now time.Time) {
	// The series limit keeps the first: loops, however slow, then the most refused.
	loops := func(d denial) float64 { return metric.Bool(d.period(now, c.config.LoopDuration) > 0) }
	denials = slices.Clone(denials)
	slices.SortStableFunc(denials, func(a, b denial) int { return cmp.Compare(loops(b), loops(a)) })
	// With names dropped, many people share one series.
	position := map[request]int{}
	for _, d := range denials {
		if d.class != authentication {
			d.subject = c.config.UserNames.show(d.subject)
		}
		i, known := position[d.request]
		if !known {
			i, position[d.request] = len(position), len(position)
			labels := []string{d.subject, string(d.class), d.access.Verb, d.access.Group, resourceOf(d.access) + d.access.Path, d.access.Namespace}
			for _, name := range []string{denialsMetric, rateMetric, lastSeenMetric} {
				samples.Add(name, 0, labels...)
			}
		}
		samples[denialsMetric][i].Value += float64(d.counted)
		samples[rateMetric][i].Value += d.rateAt(now)
		samples[lastSeenMetric][i].Value = max(samples[lastSeenMetric][i].Value, metric.Timestamp(d.last))
	}
	samples.Add(overflowMetric, float64(overflow))
	samples.Add(recordsMetric, float64(counts.Events), "read")
	samples.Add(recordsMetric, float64(counts.Bad), "bad")
	samples.Add(recordsMetric, float64(counts.Dropped), "dropped")
}

func (c *collector) measureAPIServer(ctx context.Context, round *collectors.Round) {
	if c.config.AuditOnly || c.config.WholeLog { // one sample gives no rate
		return
	}
	sample, err := c.cluster.Metrics(ctx, round.Now.Add(-c.config.Interval))
	if !round.Fresh(err) {
		return
	}
	if increase, ok := c.increases.Add(sample); ok {
		c.refusals += increase.Counters[facts.Counter{Measure: facts.Refusals}]
	}
	round.Samples.Add(apiServerMetric, c.refusals)
}
