package podsecurity

import (
	"k8s.io/pod-security-admission/api"
	"k8s.io/pod-security-admission/policy"
	"k8s.io/utils/ptr"

	"github.com/blindspotexporter/blindspot-exporter/internal/facts"
	"github.com/blindspotexporter/blindspot-exporter/internal/memo"
	"github.com/blindspotexporter/blindspot-exporter/internal/text"
)

// violation is the upstream library's verdict.
type violation struct {
	detail       string
	runtimeClass string
	// admittedBy is the strictest level that admits the pod as it is.
	admittedBy api.Level
}

// evaluator judges each distinct template once.
type evaluator struct {
	policy   policy.Evaluator
	minor    int
	verdicts memo.Cache[evaluation, *violation]
}

type evaluation struct {
	template facts.Template
	level    api.LevelVersion
}

// begin starts a round. "latest" is to mean the cluster's version, not the library's.
func (e *evaluator) begin(minor int) (err error) {
	if e.policy == nil || minor != e.minor {
		var emulated *api.Version
		if minor > 0 {
			emulated = new(api.MajorMinorVersion(1, minor))
		}
		if e.policy, err = policy.NewEvaluator(policy.DefaultChecks(), emulated); err != nil {
			e.policy = nil
			return err
		}
		e.minor, e.verdicts = minor, memo.Cache[evaluation, *violation]{}
	}
	e.verdicts.NextRound()
	return nil
}

func (e *evaluator) evaluate(template facts.Template, level api.LevelVersion) *violation {
	return e.verdicts.Get(evaluation{template, level}, func() *violation {
		pod := template.Decode()
		result := policy.AggregateCheckResults(e.policy.EvaluatePod(level, &pod.ObjectMeta, &pod.Spec))
		if result.Allowed {
			return nil
		}
		detail := result.ForbiddenDetail()
		return &violation{
			detail: text.Shorten(detail, longestDetail), runtimeClass: ptr.Deref(pod.Spec.RuntimeClassName, ""),
			admittedBy: admittingLevel(level.Level, detail),
		}
	})
}

const longestDetail = 1200
