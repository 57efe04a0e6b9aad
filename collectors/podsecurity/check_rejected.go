package podsecurity

import (
	"cmp"
	"fmt"
	"strings"

	"k8s.io/pod-security-admission/api"

	"github.com/blindspotexporter/blindspot-exporter/internal/facts"
	"github.com/blindspotexporter/blindspot-exporter/internal/finding"
	"github.com/blindspotexporter/blindspot-exporter/internal/text"
)

// checkRejected reports who is being refused pods now.
func checkRejected(o *observation, rejected map[facts.Ref]rejection) (findings []finding.Finding) {
	for ref, r := range rejected {
		samePod := finding.About("rejected pod", r.namespace, cmp.Or(r.pod, ref.Name))
		level, _, _ := strings.Cut(r.policy, ":")
		u := cmp.Or(o.byRef[ref], &unit{Ref: ref})
		refused := violation{detail: r.detail, admittedBy: admittingLevel(api.Level(level), r.detail)}
		f := finding.Finding{
			Reason: finding.PodSecurityRejected, Cause: "psa_rejected", Severity: finding.Critical, Object: ref.Object(""),
			Evidence: fmt.Sprintf("Its pods in namespace %s are refused by Pod Security %q: %s.", r.namespace, r.policy, r.detail),
			Fix:      complianceFix(u, r.namespace, api.Level(level), refused),
			Explains: []finding.Topic{rejectedTopic(ref), samePod},
		}
		if u.workload == nil {
			if r.count < 2 {
				f.Severity = finding.Warning // nothing shows that it is still wanted
			}
			if ref.Kind == "ServiceAccount" { // an Event names the object that it acts for, which says more
				f.Explains, f.ExplainedBy = nil, []finding.Topic{samePod}
			}
		} else if names := injected(r.detail, u.workload.Template); len(names) > 0 && r.policy != "" {
			note, fix := injectedNote(names)
			f.Cause, f.Evidence, f.Fix = "psa_rejected_injected", f.Evidence+note, fix+f.Fix
		}
		switch n, known := o.namespaces[r.namespace]; {
		case r.policy == "":
			f.Cause, f.Evidence = "scc_rejected", fmt.Sprintf("No security context constraint admits its pods in namespace %s: %s.", r.namespace, r.detail)
			f.Fix = "Remove what is refused, often a fixed runAsUser or fsGroup. If it needs that, let its account use a fitting SCC:" +
				text.Command("oc", "adm", "policy", "add-scc-to-user", "SCC", "-z", "SERVICE_ACCOUNT", "-n", r.namespace)
		case known && !n.labelled:
			f.Evidence += " The namespace has no enforce label, so this is the cluster's default, set on the API server."
			if level != string(n.enforced.Level) {
				f.Evidence += " Pass --podsecurity.default-enforce=" + r.policy + " to be warned beforehand."
			}
		}
		findings = append(findings, f)
	}
	return findings
}
