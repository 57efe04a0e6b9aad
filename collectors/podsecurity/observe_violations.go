package podsecurity

import (
	"k8s.io/pod-security-admission/api"
	"k8s.io/pod-security-admission/policy"
	"k8s.io/utils/ptr"

	"github.com/blindspotexporter/blindspot-exporter/internal/facts"
	"github.com/blindspotexporter/blindspot-exporter/internal/finding"
	"github.com/blindspotexporter/blindspot-exporter/internal/text"
)

// evaluator asks the upstream library about each distinct template once.
type evaluator struct {
	policy policy.Evaluator
	minor  int
	// known holds the verdicts of the last round. Observations share it, so it is replaced and never changed.
	known map[evaluation]*violation
}

func (e *evaluator) evaluate(o observation, minor int) facts.Fact[map[evaluation]*violation] {
	source := finding.Source{Name: "pod-security-standards"}
	if err := e.emulate(minor); err != nil {
		return facts.Fact[map[evaluation]*violation]{Readings: facts.Readings{facts.Read(source, o.now, err)}}
	}
	verdicts := make(map[evaluation]*violation, len(e.known))
	add := func(template facts.Template, version api.Version) {
		for _, level := range []api.Level{api.LevelBaseline, api.LevelRestricted} {
			key := evaluation{template, api.LevelVersion{Level: level, Version: version}}
			if _, done := verdicts[key]; done {
				return
			}
			v, known := e.known[key]
			if !known {
				v = e.violationOf(key)
			}
			verdicts[key] = v
		}
	}
	for _, u := range o.units {
		version := o.levels[u.Namespace].enforced.Version
		if u.workload != nil {
			add(u.workload.Template, version)
		}
		for _, pod := range u.pods {
			add(pod.Template, version)
		}
	}
	e.known = verdicts
	return facts.NewFact(verdicts, facts.Read(source, o.now, nil))
}

// emulate makes "latest" mean the cluster's version, and not the library's.
func (e *evaluator) emulate(minor int) error {
	if e.policy != nil && minor == e.minor {
		return nil
	}
	var emulated *api.Version
	if minor > 0 {
		emulated = new(api.MajorMinorVersion(1, minor))
	}
	evaluator, err := policy.NewEvaluator(policy.DefaultChecks(), emulated)
	if err == nil {
		e.policy, e.minor, e.known = evaluator, minor, nil
	}
	return err
}

func (e *evaluator) violationOf(key evaluation) *violation {
	pod := key.template.Decode()
	result := policy.AggregateCheckResults(e.policy.EvaluatePod(key.level, &pod.ObjectMeta, &pod.Spec))
	if result.Allowed {
		return nil
	}
	detail := result.ForbiddenDetail()
	return &violation{
		detail: text.Shorten(detail, longestDetail), runtimeClass: ptr.Deref(pod.Spec.RuntimeClassName, ""),
		admittedBy: admittingLevel(key.level.Level, detail),
	}
}
