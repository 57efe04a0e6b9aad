package rbac

import (
	"fmt"

	rbacv1 "k8s.io/api/rbac/v1"

	"github.com/blindspotexporter/blindspot-exporter/internal/facts"
	"github.com/blindspotexporter/blindspot-exporter/internal/finding"
	"github.com/blindspotexporter/blindspot-exporter/internal/text"
)

// checkBinding reads a binding to a role that does not exist. Clusters collect such
// leftovers harmlessly, so it is bad only if a pod runs as one of its accounts.
func checkBinding(binding facts.Binding, inUse bool, names UserNames) finding.Verdict {
	severity := finding.Info
	if inUse {
		severity = finding.Warning
	}
	var subjects []string
	for _, s := range binding.Subjects {
		if s.Kind == rbacv1.UserKind {
			s.Name = names.show(s.Name)
		}
		subjects = append(subjects, finding.Object{Kind: s.Kind, Namespace: s.Namespace, Name: s.Name}.String())
	}
	remove := finding.Kubectl("delete", "clusterrolebinding")
	if binding.Kind == "RoleBinding" {
		remove = finding.Kubectl("delete", "rolebinding")
	}
	return finding.Verdict{
		Reason: finding.RBACBindingBroken, Cause: finding.CauseRoleMissing, Severity: severity,
		Evidence: fmt.Sprintf("%s binds %s to %s, which does not exist, so it grants nothing.",
			binding.Object(""), text.List(subjects), binding.Role.Object("")),
		Fix: finding.Say("Restore the role from the chart or operator that made the binding.").
			Otherwise("If nothing needs it, delete the binding:").
			Run(remove.Arg(binding.Name).In(binding.Namespace)),
	}
}

// accountsToLookFor decides whether pods must be read: only for the service accounts of broken bindings.
func accountsToLookFor(p *policy) map[finding.Object]bool {
	accounts := map[finding.Object]bool{}
	for _, binding := range p.bindings {
		if p.broken(binding) {
			for _, account := range accountsOf(binding) {
				accounts[account] = true
			}
		}
	}
	return accounts
}

func accountsOf(binding facts.Binding) (accounts []finding.Object) {
	for _, s := range binding.Subjects {
		if s.Kind == rbacv1.ServiceAccountKind {
			accounts = append(accounts, accountObject(s.Namespace, s.Name))
		}
	}
	return accounts
}
