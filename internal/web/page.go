package web

import (
	"cmp"
	_ "embed"
	"fmt"
	"html/template"
	"maps"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/blindspotexporter/blindspot-exporter/collectors"
	"github.com/blindspotexporter/blindspot-exporter/internal/finding"
	"github.com/blindspotexporter/blindspot-exporter/internal/metric"
	"github.com/blindspotexporter/blindspot-exporter/internal/text"
)

//go:embed page.html
var pageHTML string

// Rows shown, so that the page stays small on any cluster. The API and the metrics have the rest.
const mostFindings, mostHooks, mostCertificates, mostDenials = 200, 250, 20, 20

// page is what the status page shows. Its tables are read from the collectors' own samples.
type page struct {
	Critical, Warning, Info, MoreFindings int
	Findings                              []finding.Finding
	Unchecked                             []finding.Unchecked
	Collectors                            []collectors.Status
	Hooks                                 []hookRow
	Timeline                              []span
	Certificates                          []certificateRow
	Denials                               []denialRow
	Ready                                 bool
	MetricsPath, Nonce                    string
}

type hookRow struct{ Name, APIServer, Direct, Latency string }

type span struct {
	Label        string
	Count, Width int
}

type certificateRow struct{ Name, Ends, Left string }

type denialRow struct{ Subject, Request, Rate string }

func newPageTemplate() *template.Template {
	return template.Must(template.New("page").Funcs(template.FuncMap{"paragraphs": text.Paragraphs, "time": text.Time}).Parse(pageHTML))
}

func newPage(s *collectors.Snapshot, now time.Time) page {
	samples := metric.Samples{}
	for _, c := range s.Collectors {
		maps.Copy(samples, c.Samples)
	}
	p := page{
		Critical: s.Count(finding.Critical), Warning: s.Count(finding.Warning), Info: s.Count(finding.Info), Ready: s.Ready(),
		Findings: first(s.Findings, mostFindings), MoreFindings: max(0, len(s.Findings)-mostFindings), Unchecked: s.Unchecked, Collectors: s.Collectors,
		Hooks: first(hookRows(samples), mostHooks), Denials: denialRows(samples),
	}
	p.Timeline, p.Certificates = expiries(samples, now)
	return p
}

func first[T any](items []T, n int) []T { return items[:min(len(items), n)] }

// byLabels indexes a family by its label values.
func byLabels(samples []metric.Sample) func(labels ...string) (float64, bool) {
	index := make(map[string]float64, len(samples))
	for _, s := range samples {
		index[strings.Join(s.Labels, "\x00")] = s.Value
	}
	return func(labels ...string) (float64, bool) {
		value, ok := index[strings.Join(labels, "\x00")]
		return value, ok
	}
}

func milliseconds(seconds float64) string { return fmt.Sprintf("%.0f ms", seconds*1000) }

const failing = "failing"

func hookRows(samples metric.Samples) (rows []hookRow) {
	success, duration := byLabels(samples["blindspot_webhook_probe_success"]), byLabels(samples["blindspot_webhook_probe_duration_seconds"])
	latency := byLabels(samples["blindspot_webhook_call_duration_seconds"])
	for _, hook := range samples["blindspot_webhook_timeout_seconds"] {
		kind, name, item := hook.Labels[0], hook.Labels[1], hook.Labels[2]
		from := func(vantage string) string {
			took, _ := duration(kind, name, item, vantage)
			switch ok, known := success(kind, name, item, vantage); {
			case !known:
				return "unchecked"
			case ok == 0:
				return failing
			}
			return milliseconds(took)
		}
		row := hookRow{cmp.Or(item, name), from("apiserver"), from("direct"), "none lately"}
		if mean, ok := latency(kind, name, item); ok {
			row.Latency = fmt.Sprintf("%s of %.0f s", milliseconds(mean), hook.Value)
		}
		rows = append(rows, row)
	}
	healthy := func(r hookRow) float64 { return metric.Bool(r.APIServer != failing) + metric.Bool(r.Direct != failing) }
	slices.SortStableFunc(rows, func(a, b hookRow) int { return cmp.Compare(healthy(a), healthy(b)) })
	return rows
}

func expiries(samples metric.Samples, now time.Time) (timeline []span, soonest []certificateRow) {
	const day = 24 * time.Hour
	limits := []time.Duration{0, day, 7 * day, 30 * day, 90 * day, 365 * day, math.MaxInt64}
	superseded := byLabels(samples["blindspot_certificate_superseded"])
	dates := slices.DeleteFunc(slices.Clone(samples["blindspot_certificate_not_after_timestamp_seconds"]), func(s metric.Sample) bool {
		_, replaced := superseded(s.Labels[:4]...)
		return replaced
	})
	if len(dates) == 0 {
		return nil, nil
	}
	for _, label := range []string{"ended", "within a day", "a week", "30 days", "90 days", "a year", "later"} {
		timeline = append(timeline, span{Label: label})
	}
	slices.SortStableFunc(dates, func(a, b metric.Sample) int { return cmp.Compare(a.Value, b.Value) })
	for i, s := range dates {
		end := time.Unix(int64(s.Value), 0)
		left := end.Sub(now)
		timeline[slices.IndexFunc(limits, func(limit time.Duration) bool { return left <= limit })].Count++
		if i < mostCertificates {
			row := certificateRow{finding.Object{Kind: s.Labels[0], Namespace: s.Labels[1], Name: s.Labels[2], Item: s.Labels[3]}.String(), text.Time(end), "ended"}
			if left > 0 {
				row.Left = text.Duration(left)
			}
			soonest = append(soonest, row)
		}
	}
	for i := range timeline {
		timeline[i].Width = (100*timeline[i].Count + len(dates) - 1) / len(dates)
	}
	return timeline, soonest
}

func denialRows(samples metric.Samples) (rows []denialRow) {
	rates := slices.Clone(samples["blindspot_rbac_denials_per_second"])
	slices.SortStableFunc(rates, func(a, b metric.Sample) int { return cmp.Compare(b.Value, a.Value) })
	for _, s := range first(rates, mostDenials) {
		subject, class, verb, group, resource, namespace := s.Labels[0], s.Labels[1], s.Labels[2], s.Labels[3], s.Labels[4], s.Labels[5]
		request := strings.TrimSuffix(fmt.Sprintf("%s %s in %s", verb, strings.TrimSuffix(resource+"."+group, "."), namespace), " in ")
		rows = append(rows, denialRow{subject, request + " (" + class + ")", fmt.Sprintf("%.1f", s.Value*60)})
	}
	return rows
}
