package rbac

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/component-helpers/auth/rbac/validation"

	"github.com/blindspotexporter/blindspot-exporter/internal/facts"
	"github.com/blindspotexporter/blindspot-exporter/internal/text"
)

// policy is the cluster's roles and bindings.
type policy struct {
	roles    map[facts.Ref]facts.Role
	bindings []facts.Binding
	// bySubjectName finds the bindings that name a subject, in whatever namespace.
	bySubjectName map[string][]facts.Binding
	losses        map[facts.Ref]loss
}

func newPolicy(roles []facts.Role, bindings []facts.Binding) *policy {
	p := &policy{roles: facts.Index(roles, func(r facts.Role) facts.Ref { return r.Ref }), bindings: bindings, bySubjectName: map[string][]facts.Binding{}}
	for _, binding := range bindings {
		for _, s := range binding.Subjects {
			p.bySubjectName[s.Name] = append(p.bySubjectName[s.Name], binding)
		}
	}
	return p
}

// groupsOf adds the groups that the API server would, which some logs and all access reviews leave out.
func groupsOf(user string, known []string) []string {
	groups := slices.Clone(known)
	if namespace, _, ok := facts.ServiceAccount(user); ok {
		groups = append(groups, "system:serviceaccounts", "system:serviceaccounts:"+namespace)
	}
	if user != anonymous {
		groups = append(groups, "system:authenticated")
	}
	slices.Sort(groups)
	return slices.Compact(groups)
}

// boundTo returns the bindings that were made for this user. Those for everyone are no near miss.
func (p *policy) boundTo(user string, groups []string) (bound []facts.Binding) {
	subjects := []rbacv1.Subject{{Kind: rbacv1.UserKind, Name: user}}
	if namespace, name, ok := facts.ServiceAccount(user); ok {
		subjects = append(subjects, rbacv1.Subject{Kind: rbacv1.ServiceAccountKind, Namespace: namespace, Name: name})
	}
	for _, group := range groupsOf(user, groups) {
		if group != "system:authenticated" && group != "system:serviceaccounts" {
			subjects = append(subjects, rbacv1.Subject{Kind: rbacv1.GroupKind, Name: group})
		}
	}
	for _, want := range subjects {
		for _, binding := range p.bySubjectName[want.Name] {
			if slices.ContainsFunc(binding.Subjects, func(s rbacv1.Subject) bool {
				return s.Kind == want.Kind && s.Name == want.Name && (s.Kind != rbacv1.ServiceAccountKind || s.Namespace == want.Namespace)
			}) {
				bound = append(bound, binding)
			}
		}
	}
	return bound
}

func reaches(binding facts.Binding, a facts.Access) bool {
	return binding.Namespace == "" || binding.Namespace == a.Namespace
}

// covers reports whether the binding's role would allow the request, once each of its rules is loosened.
func (p *policy) covers(binding facts.Binding, a facts.Access, loosen func(*rbacv1.PolicyRule)) bool {
	return slices.ContainsFunc(p.roles[binding.Role].Rules, func(rule rbacv1.PolicyRule) bool {
		if loosen != nil {
			loosen(&rule)
		}
		return ruleAllows(rule, a)
	})
}

func anyVerb(rule *rbacv1.PolicyRule) { rule.Verbs = []string{rbacv1.VerbAll} }

func ruleAllows(rule rbacv1.PolicyRule, a facts.Access) bool {
	wanted := rbacv1.PolicyRule{Verbs: []string{a.Verb}, APIGroups: []string{a.Group}, Resources: []string{resourceOf(a)}}
	if a.Resource == "" {
		wanted = rbacv1.PolicyRule{Verbs: []string{a.Verb}, NonResourceURLs: []string{a.Path}}
	} else if a.Name != "" {
		wanted.ResourceNames = []string{a.Name}
	}
	covered, _ := validation.Covers([]rbacv1.PolicyRule{rule}, []rbacv1.PolicyRule{wanted})
	return covered
}

func (p *policy) allows(user string, groups []string, a facts.Access) bool {
	return slices.ContainsFunc(p.boundTo(user, groups), func(b facts.Binding) bool { return reaches(b, a) && p.covers(b, a, nil) })
}

// explanation is why a request is refused.
type explanation struct {
	cause, detail, advice string
	// needs, if set, are the rights to grant in place of those that were refused.
	needs []facts.Access
}

// nearMiss names the one thing that keeps an existing role or binding from allowing the request.
func (p *policy) nearMiss(user string, groups []string, a facts.Access) explanation {
	if p == nil {
		return explanation{cause: ruleMissing}
	}
	bound := p.boundTo(user, groups)
	via := func(b facts.Binding) string { return fmt.Sprintf("%s, through %s,", b.Role.Object(""), b.Object("")) }
	for _, b := range bound {
		if _, exists := p.roles[b.Role]; !exists && reaches(b, a) {
			return explanation{cause: roleMissing, detail: fmt.Sprintf("%s binds it to %s, which does not exist.", b.Object(""), b.Role.Object("")), advice: "Restore that role."}
		}
	}
	if namespace, name, ok := facts.ServiceAccount(user); ok {
		for _, b := range p.bySubjectName[name] {
			i := slices.IndexFunc(b.Subjects, func(s rbacv1.Subject) bool {
				return s.Kind == rbacv1.ServiceAccountKind && s.Name == name && s.Namespace != namespace
			})
			// Every namespace has an account called default, so that name is no clue.
			if i >= 0 && name != "default" && reaches(b, a) && p.covers(b, a, nil) {
				return explanation{cause: "binding_wrong_namespace", detail: fmt.Sprintf("%s would allow it, but names the account in namespace %s.", via(b), b.Subjects[i].Namespace),
					advice: fmt.Sprintf("Change that subject's namespace to %s.", namespace)}
			}
		}
	}
	for _, b := range bound {
		if !reaches(b, a) && p.covers(b, a, nil) {
			return explanation{cause: "scope_mismatch", detail: fmt.Sprintf("%s allows it only in namespace %s.", via(b), b.Namespace),
				advice: "Before widening its rights, see whether the client can be limited to that namespace; controllers cache all of them by default."}
		}
	}
	everything := []string{rbacv1.ResourceAll}
	parent := a
	parent.Subresource = ""
	for _, miss := range []struct {
		cause, only string
		request     facts.Access
		loosen      func(*rbacv1.PolicyRule)
	}{
		{"resource_name_mismatch", "for other resourceNames", a, func(r *rbacv1.PolicyRule) { r.ResourceNames = nil }},
		{"api_group_mismatch", "in another API group", a, func(r *rbacv1.PolicyRule) {
			if !slices.Equal(r.Resources, everything) {
				r.APIGroups = everything
			}
		}},
		{verbMissing, "with other verbs", a, anyVerb},
		{"subresource_missing", "without the subresource " + a.Subresource, parent, nil},
	} {
		near := slices.DeleteFunc(slices.Clone(bound), func(b facts.Binding) bool {
			return !reaches(b, a) || !p.covers(b, miss.request, miss.loosen) || p.covers(b, a, nil)
		})
		switch what := cmp.Or(a.Resource, a.Path); {
		case len(near) == 1:
			return explanation{cause: miss.cause, detail: fmt.Sprintf("%s grants %s only %s.", via(near[0]), what, miss.only)}
		case len(near) > 1: // nothing tells which of them was meant to allow it
			return explanation{cause: miss.cause, detail: fmt.Sprintf("Several of its roles grant %s, but only %s: %s.", what, miss.only, roleNames(near))}
		}
	}
	return explanation{cause: ruleMissing, detail: "Its roles: " + cmp.Or(roleNames(bound), "none") + "."}
}

func roleNames(bindings []facts.Binding) string {
	var roles []string
	for _, b := range bindings {
		roles = append(roles, b.Role.Object("").String())
	}
	return text.List(slices.Compact(roles))
}

const (
	ruleMissing = "rule_missing"
	roleMissing = "role_missing"
	verbMissing = "verb_missing"
	anonymous   = "system:anonymous"
)

func isNode(user string) bool { return strings.HasPrefix(user, "system:node:") }
