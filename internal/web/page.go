package web

import (
	_ "embed"
	"fmt"
	"html/template"
	"math"
	"slices"
	"time"

	"github.com/blindspotexporter/blindspot-exporter/collectors"
	"github.com/blindspotexporter/blindspot-exporter/internal/finding"
	"github.com/blindspotexporter/blindspot-exporter/internal/overview"
	"github.com/blindspotexporter/blindspot-exporter/internal/text"
)

//go:embed page.html
var pageHTML string

// Rows shown, so that the page stays small on any cluster. The API and the metrics have the rest.
const mostFindings, mostHooks, mostDenials = 200, 250, 20

// page is what the status page shows.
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
	return template.Must(template.New("page").Funcs(template.FuncMap{"time": text.Time}).Parse(pageHTML))
}

func newPage(s *collectors.Snapshot, now time.Time) page {
	p := page{
		Critical: s.Count(finding.Critical), Warning: s.Count(finding.Warning), Info: s.Count(finding.Info), Ready: s.Ready(),
		Findings: first(s.Findings, mostFindings), MoreFindings: max(0, len(s.Findings)-mostFindings), Unchecked: s.Unchecked, Collectors: s.Collectors,
	}
	for _, c := range s.Collectors {
		p.addHooks(c.Tables.Hooks)
		p.addExpiries(c.Tables.Expiries, now)
		p.addDenials(c.Tables.Denials)
	}
	return p
}

func first[T any](items []T, n int) []T { return items[:min(len(items), n)] }

func milliseconds(d time.Duration) string {
	return fmt.Sprintf("%d ms", d.Round(time.Millisecond).Milliseconds())
}

func (p *page) addHooks(hooks []overview.Hook) {
	for _, hook := range first(hooks, mostHooks) {
		row := hookRow{hook.Name, describeProbe(hook.APIServer), describeProbe(hook.Direct), "none lately"}
		if hook.Latency > 0 {
			row.Latency = fmt.Sprintf("%s of %.0f s", milliseconds(hook.Latency), hook.Timeout.Seconds())
		}
		p.Hooks = append(p.Hooks, row)
	}
}

func describeProbe(probe overview.Probe) string {
	switch {
	case !probe.Tried:
		return "unchecked"
	case probe.Failing:
		return "failing"
	}
	return milliseconds(probe.Slowest)
}

func (p *page) addExpiries(expiries overview.Expiries, now time.Time) {
	if len(expiries.Ends) == 0 {
		return
	}
	const day = 24 * time.Hour
	limits := []time.Duration{0, day, 7 * day, 30 * day, 90 * day, 365 * day, math.MaxInt64}
	counts := make([]int, len(limits))
	for _, end := range expiries.Ends {
		counts[slices.IndexFunc(limits, func(limit time.Duration) bool { return end.Sub(now) <= limit })]++
	}
	for i, label := range []string{"ended", "within a day", "a week", "30 days", "90 days", "a year", "later"} {
		percent := math.Ceil(100 * float64(counts[i]) / float64(len(expiries.Ends)))
		p.Timeline = append(p.Timeline, span{label, counts[i], int(percent)})
	}
	for _, expiry := range expiries.Soonest {
		row := certificateRow{expiry.Object.Printable().String(), text.Time(expiry.End), "ended"}
		if expiry.End.After(now) {
			row.Left = text.Duration(expiry.End.Sub(now))
		}
		p.Certificates = append(p.Certificates, row)
	}
}

func (p *page) addDenials(denials []overview.Denial) {
	for _, d := range first(denials, mostDenials) {
		request := text.Line(d.Request) + " (" + d.Class + ")"
		p.Denials = append(p.Denials, denialRow{text.Line(d.Subject), request, fmt.Sprintf("%.1f", d.PerSecond*60)})
	}
}
