package web

import (
	"net/url"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/blindspotexporter/blindspot-exporter/internal/finding"
)

// filter is what a URL's query asks for. An empty field matches everything.
type filter struct{ Namespace, Severity, Collector string }

func filterOf(query url.Values) filter {
	get := func(key string) string { return strings.ToLower(strings.TrimSpace(query.Get(key))) }
	return filter{get("namespace"), get("severity"), get("collector")}
}

// concerns reports whether an object is the namespace, or is in it.
func (f filter) concerns(o finding.Object) bool { return namespaceOf(o) == f.Namespace }

func namespaceOf(o finding.Object) string {
	if o.Kind == "Namespace" {
		return o.Name
	}
	return o.Namespace
}

func (f filter) shows(found *finding.Finding) bool {
	inNamespace := f.Namespace == "" || f.concerns(found.Object) || slices.ContainsFunc(found.Affects, f.concerns)
	return inNamespace && (f.Severity == "" || f.Severity == string(found.Severity)) && !f.hidesCollector(found.Collector)
}

func (f filter) hidesCollector(name string) bool { return f.Collector != "" && f.Collector != name }

// gaps keeps those of every namespace, since they may hide its findings.
func (f filter) gaps(all []finding.Unchecked) []finding.Unchecked {
	return slices.DeleteFunc(slices.Clone(all), func(u finding.Unchecked) bool { return f.hidesCollector(u.Collector) })
}

// matching returns the findings that pass, without copying them.
func (f filter) matching(findings []finding.Finding) (shown []*finding.Finding) {
	for i := range findings {
		if f.shows(&findings[i]) {
			shown = append(shown, &findings[i])
		}
	}
	return shown
}

// choice is one list of the page's form.
type choice struct {
	Name, Chosen string
	Values       []string
}

// choices offers what there is to find, and what was asked for.
func (f filter) choices(s finding.Summary) []choice {
	namespaces, collectors := sets.New(f.Namespace), sets.New(f.Collector)
	for _, list := range [][]finding.Finding{s.Findings, s.Silenced, s.Ended} {
		for i := range list {
			namespaces.Insert(namespaceOf(list[i].Object))
			collectors.Insert(list[i].Collector)
		}
	}
	return []choice{
		{"namespace", f.Namespace, sets.List(namespaces.Delete(""))},
		{"severity", f.Severity, []string{string(finding.Critical), string(finding.Warning), string(finding.Info)}},
		{"collector", f.Collector, sets.List(collectors.Delete(""))},
	}
}
