package podsecurity

import (
	"cmp"
	"maps"
	"slices"

	"k8s.io/pod-security-admission/api"

	"github.com/blindspotexporter/blindspot-exporter/collectors"
	"github.com/blindspotexporter/blindspot-exporter/internal/finding"
	"github.com/blindspotexporter/blindspot-exporter/internal/metric"
)

const (
	enforcedMetric   = "blindspot_podsecurity_enforced_level_info"
	violationsMetric = "blindspot_podsecurity_violating_workloads"
	strictestMetric  = "blindspot_podsecurity_strictest_level_info"
)

func families() []metric.Family {
	return []metric.Family{
		{Name: enforcedMetric, Help: "The Pod Security level that a namespace enforces.", Labels: []string{"namespace", "level", "version"}},
		{Name: violationsMetric, Help: "Workloads whose pods, or else whose template, a level would refuse.", Labels: []string{"namespace", "level"}},
		{Name: strictestMetric, Help: "The strictest level that the namespace could enforce today without refusing a workload.", Labels: []string{"namespace", "level"}},
	}
}

func measure(o observation, _ []finding.Finding) collectors.Measurements {
	samples := metric.Samples{}
	levels := [...]api.Level{api.LevelBaseline, api.LevelRestricted}
	counts := map[string][len(levels)]int{}
	for _, u := range o.units {
		count := counts[u.Namespace]
		for i, level := range levels {
			at := api.LevelVersion{Level: level, Version: o.levels[u.Namespace].enforced.Version}
			awaitsPods := len(u.pods) == 0 && u.workload != nil && !u.workload.Idle
			if o.violatingPod(u, at) != nil || awaitsPods && o.violates(u.workload.Template, at) != nil {
				count[i]++
			}
		}
		counts[u.Namespace] = count
	}
	names := slices.Sorted(maps.Keys(o.levels))
	// The series limit keeps the first: those that break their own level, then those furthest from any.
	refused := func(name string) int {
		if i := slices.Index(levels[:], o.levels[name].enforced.Level); i >= 0 {
			return counts[name][i]
		}
		return 0
	}
	slices.SortStableFunc(names, func(a, b string) int {
		return cmp.Or(refused(b)-refused(a), counts[b][0]-counts[a][0], counts[b][1]-counts[a][1])
	})
	for _, name := range names {
		enforced, strictest := o.levels[name].enforced, api.LevelPrivileged
		for i, level := range levels {
			samples.Add(violationsMetric, float64(counts[name][i]), name, string(level))
			if counts[name][i] == 0 {
				strictest = level
			}
		}
		samples.Add(enforcedMetric, 1, name, string(enforced.Level), enforced.Version.String())
		samples.Add(strictestMetric, 1, name, string(strictest))
	}
	return collectors.Measurements{Samples: samples}
}
