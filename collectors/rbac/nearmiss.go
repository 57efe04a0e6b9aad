package rbac

import (
	"cmp"
	"fmt"
	"slices"

	rbacv1 "k8s.io/api/rbac/v1"

	"github.com/blindspotexporter/blindspot-exporter/internal/facts"
	"github.com/blindspotexporter/blindspot-exporter/internal/finding"
	"github.com/blindspotexporter/blindspot-exporter/internal/text"
)

// nearMiss names the one thing that keeps an existing role or binding from allowing the request.
func nearMiss(p *policy, user string, groups []string, a facts.Access) explanation {
	if p == nil {
		return explanation{cause: finding.CauseRuleMissing}
	}
	bound := p.boundTo(user, groups)
	for _, b := range bound {
		if p.broken(b) && reaches(b, a) {
			return explanation{
				cause:  finding.CauseRoleMissing,
				detail: fmt.Sprintf("%s binds the subject to %s, which does not exist.", b.Object(""), b.Role.Object("")),
				advice: "Restore that role.",
			}
		}
	}
	if x, ok := boundInWrongNamespace(p, user, a); ok {
		return x
	}
	for _, b := range bound {
		if !reaches(b, a) && p.covers(b, a, nil) {
			return explanation{
				cause:  finding.CauseScopeMismatch,
				detail: fmt.Sprintf("%s allows it only in namespace %s.", via(b), b.Namespace),
				advice: "Before widening its rights, see whether the client can be limited to that namespace; " +
					"controllers cache all of them by default.",
			}
		}
	}
	if x, ok := ruleNearlyAllows(p, bound, a); ok {
		return x
	}
	return explanation{cause: finding.CauseRuleMissing, detail: "Its roles: " + cmp.Or(roleNames(bound), "none") + "."}
}

// boundInWrongNamespace finds a binding that would do, but for an account of the same name elsewhere.
func boundInWrongNamespace(p *policy, user string, a facts.Access) (explanation, bool) {
	namespace, name, ok := facts.ServiceAccount(user)
	if !ok || name == "default" { // every namespace has one of that name, so it is no clue
		return explanation{}, false
	}
	elsewhere := func(s rbacv1.Subject) bool {
		return s.Kind == rbacv1.ServiceAccountKind && s.Name == name && s.Namespace != namespace
	}
	for _, b := range p.bySubjectName[name] {
		if i := slices.IndexFunc(b.Subjects, elsewhere); i >= 0 && p.grants(b, a) {
			return explanation{
				cause: finding.CauseBindingWrongNamespace,
				detail: fmt.Sprintf("%s would allow it, but names the account in namespace %s.",
					via(b), b.Subjects[i].Namespace),
				advice: fmt.Sprintf("Change that subject's namespace to %s.", namespace),
			}, true
		}
	}
	return explanation{}, false
}

// ruleNearlyAllows finds a rule that differs from the request in one field.
func ruleNearlyAllows(p *policy, bound []facts.Binding, a facts.Access) (explanation, bool) {
	parent := a
	parent.Subresource = ""
	for _, miss := range []struct {
		cause   finding.Cause
		only    string
		request facts.Access
		loosen  func(*rbacv1.PolicyRule)
	}{
		{finding.CauseResourceNameMismatch, "for other resourceNames", a, anyName},
		{finding.CauseAPIGroupMismatch, "in another API group", a, anyGroup},
		{finding.CauseVerbMissing, "with other verbs", a, anyVerb},
		{finding.CauseSubresourceMissing, "without the subresource " + a.Subresource, parent, nil},
	} {
		near := slices.DeleteFunc(slices.Clone(bound), func(b facts.Binding) bool {
			return !reaches(b, a) || !p.covers(b, miss.request, miss.loosen) || p.covers(b, a, nil)
		})
		if len(near) == 0 {
			continue
		}
		what := cmp.Or(a.Resource, a.Path)
		detail := fmt.Sprintf("%s grants %s only %s.", via(near[0]), what, miss.only)
		if len(near) > 1 { // nothing tells which of them was meant to allow it
			detail = fmt.Sprintf("Several of its roles grant %s, but only %s: %s.", what, miss.only, roleNames(near))
		}
		return explanation{cause: miss.cause, detail: detail}, true
	}
	return explanation{}, false
}

func anyName(rule *rbacv1.PolicyRule) { rule.ResourceNames = nil }

// anyGroup leaves alone a rule for every resource of its group, which would seem near to any request.
func anyGroup(rule *rbacv1.PolicyRule) {
	if !slices.Equal(rule.Resources, []string{rbacv1.ResourceAll}) {
		rule.APIGroups = []string{rbacv1.APIGroupAll}
	}
}

func via(b facts.Binding) string {
	return fmt.Sprintf("%s, through %s,", b.Role.Object(""), b.Object(""))
}

func roleNames(bindings []facts.Binding) string {
	var roles []string
	for _, b := range bindings {
		roles = append(roles, b.Role.Object("").String())
	}
	return text.List(slices.Compact(roles))
}
