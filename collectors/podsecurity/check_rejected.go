package podsecurity

import (
	"fmt"

	"github.com/blindspotexporter/blindspot-exporter/internal/finding"
)

// checkRejected words a refusal that still holds. It is a warning only if nothing shows that the pod is still wanted.
func checkRejected(o observation, u *unit, r rejection) finding.Verdict {
	v := finding.Verdict{Reason: finding.PodSecurityRejected, Cause: finding.CausePSARejected, Severity: finding.Critical, Heard: r.heard}
	if u.workload == nil && r.count < 2 {
		v.Severity = finding.Warning
	}
	pods := fmt.Sprintf("pods of %s %s in namespace %s", u.Kind, u.Name, r.namespace)
	if r.policy == "" {
		v.Cause, v.Evidence = finding.CauseSCCRejected, fmt.Sprintf("No security context constraint admits the %s: %s.", pods, r.detail)
		v.Fix = finding.Say("Remove what is refused, often a fixed runAsUser or fsGroup.").
			Otherwise("If it needs that, let its account use a fitting SCC:").
			Run(finding.Program("oc", "adm", "policy", "add-scc-to-user", "SCC", "-z", "SERVICE_ACCOUNT").In(r.namespace))
		return v
	}
	v.Evidence = fmt.Sprintf("The %s are refused by Pod Security %q: %s.", pods, r.policy, r.detail)
	v.Fix = complianceFix(u, r.namespace, r.level(), violation{detail: r.detail, admittedBy: admittingLevel(r.level(), r.detail)})
	if names := injected(u, r.detail); len(names) > 0 {
		v = blameInjector(v, finding.CausePSARejectedInjected, names)
	}
	if n, known := o.levels[r.namespace]; known && !n.labelled {
		v.Evidence += " The namespace has no enforce label, so this is the cluster's default, set on the API server."
		if r.level() != n.enforced.Level {
			v.Evidence += " To be warned beforehand, pass --podsecurity.default-enforce=" + r.policy + ", in the chart's extraArgs."
		}
	}
	return v
}
