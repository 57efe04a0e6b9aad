package rbac

import (
	"fmt"
	"strings"

	"github.com/blindspotexporter/blindspot-exporter/internal/finding"
	"github.com/blindspotexporter/blindspot-exporter/internal/text"
)

// checkBindings reports bindings to roles that do not exist. Clusters collect such
// leftovers harmlessly, so they are info unless a pod runs as one of the accounts.
func checkBindings(p *policy, running func(account finding.Object) bool, names UserNames) (findings []finding.Finding) {
	for _, binding := range p.bindings {
		if _, exists := p.roles[binding.Role]; exists || len(binding.Subjects) == 0 {
			continue
		}
		severity := finding.Info
		var subjects []string
		for _, s := range binding.Subjects {
			subject := finding.Object{Kind: s.Kind, Namespace: s.Namespace, Name: s.Name}
			if s.Kind == "User" {
				subject.Name = names.show(s.Name)
			} else if s.Kind == "ServiceAccount" && running(subject) {
				severity = finding.Warning
			}
			subjects = append(subjects, subject.String())
		}
		remove := []string{"kubectl", "delete", strings.ToLower(binding.Kind), binding.Name}
		if binding.Namespace != "" {
			remove = append(remove, "-n", binding.Namespace)
		}
		findings = append(findings, finding.Finding{
			Reason: finding.RBACBindingBroken, Cause: roleMissing, Severity: severity, Object: binding.Object(""),
			Evidence: fmt.Sprintf("It binds %s to %s, which does not exist, so it grants nothing.", text.List(subjects), binding.Role.Object("")),
			Fix:      "Restore the role from the chart or operator that made the binding. If nothing needs it, delete the binding:" + text.Command(remove...),
		})
	}
	return findings
}
