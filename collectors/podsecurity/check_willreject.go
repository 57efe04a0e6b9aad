package podsecurity

import (
	"fmt"

	"github.com/blindspotexporter/blindspot-exporter/internal/facts"
	"github.com/blindspotexporter/blindspot-exporter/internal/finding"
)

// checkWillReject reports workloads whose next pod the enforced level would refuse. Running pods are never evicted for it.
func checkWillReject(o *observation) (findings []finding.Finding) {
	for _, u := range o.units {
		n := o.namespaces[u.Namespace]
		pod := o.violatingPod(u, n.enforced)
		letIn := pod != nil && n.labelled && !n.Labelled.IsZero() && pod.Created.After(n.Labelled) // so it is exempt
		if letIn || u.Kind == "Node" || u.workload != nil && u.workload.Idle || !n.Deleted.IsZero() {
			continue
		}
		f := finding.Finding{
			Reason: finding.PodSecurityWillReject, Cause: "would_be_rejected", Severity: finding.Warning, Object: u.Object(""),
			ExplainedBy: []finding.Topic{rejectedTopic(u.Ref)},
		}
		var inTemplate, v *violation
		if u.workload != nil {
			inTemplate = o.violates(u.workload.Template, n.enforced)
		}
		var note string
		switch {
		case pod != nil && inTemplate == nil:
			v = o.violates(pod.Template, n.enforced)
			if u.workload == nil {
				if u.Kind == "Pod" {
					f.Severity, note = finding.Info, " Nothing recreates a bare pod."
				}
				break
			}
			names := injected(v.detail, u.workload.Template)
			if len(names) == 0 {
				continue // the template was mended, and replacements come from that
			}
			f.Cause = "would_be_rejected_injected"
			note, f.Fix = injectedNote(names)
		case inTemplate == nil:
			continue
		case pod == nil && len(u.pods) > 0 && u.workload.Existing >= u.workload.Wanted:
			continue // something mends its pods on the way in
		default:
			v = inTemplate
			if pod == nil && n.OpenShift {
				f.Severity, note = finding.Info, " OpenShift may fill in what is missing."
			}
		}
		f.Evidence = fmt.Sprintf("Namespace %s enforces %q, which will refuse its next pod, at a drain or rollout: %s.%s", u.Namespace, n.enforced, v.detail, note)
		f.Fix += complianceFix(u, u.Namespace, n.enforced.Level, *v)
		findings = append(findings, f)
	}
	return findings
}

func rejectedTopic(ref facts.Ref) finding.Topic {
	return finding.About("rejected", ref.Kind, ref.Namespace, ref.Name)
}
