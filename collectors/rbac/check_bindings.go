package rbac

import (
	"fmt"
	"strings"

	"github.com/blindspotexporter/blindspot-exporter/internal/finding"
	"github.com/blindspotexporter/blindspot-exporter/internal/source/kube"
	"github.com/blindspotexporter/blindspot-exporter/internal/text"
)

// policy is the cluster's roles and bindings.
type policy struct {
	roles    map[kube.Ref]kube.Role
	bindings []kube.Binding
}

// checkBindings reports bindings to roles that do not exist. Clusters collect
// such leftovers harmlessly, so they are info until somebody is refused for it.
func checkBindings(p *policy) (findings []finding.Finding) {
	for _, binding := range p.bindings {
		if _, exists := p.roles[binding.Role]; exists || len(binding.Subjects) == 0 {
			continue
		}
		var subjects []string
		for _, s := range binding.Subjects {
			subjects = append(subjects, finding.Object{Kind: s.Kind, Namespace: s.Namespace, Name: s.Name}.String())
		}
		remove := []string{"kubectl", "delete", strings.ToLower(binding.Kind), binding.Name}
		if binding.Namespace != "" {
			remove = append(remove, "-n", binding.Namespace)
		}
		findings = append(findings, finding.Finding{
			Reason: finding.RBACBindingBroken, Cause: "role_missing", Severity: finding.Info, Object: binding.Object(""),
			Evidence: fmt.Sprintf("It binds %s to %s, which does not exist, so it grants nothing.", text.List(subjects), binding.Role.Object("")),
			Fix:      "Restore the role from the chart or operator that made the binding. If nothing needs it, delete the binding:" + text.Command(remove...),
			Explains: []finding.Topic{bindingTopic(binding.Ref)},
		})
	}
	return findings
}

func bindingTopic(binding kube.Ref) finding.Topic {
	return finding.About(binding.Kind, binding.Namespace, binding.Name)
}
