package rbac

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/component-helpers/auth/rbac/validation"

	"github.com/blindspotexporter/blindspot-exporter/internal/facts"
	"github.com/blindspotexporter/blindspot-exporter/internal/text"
)

// loss is the rules that a role was seen to lose, and has not got back.
type loss struct {
	rules []rbacv1.PolicyRule
	at    time.Time
}

// roleHistory compares the roles of one round with those of the last.
type roleHistory struct {
	previous map[facts.Ref]facts.Role
	losses   map[facts.Ref]loss
}

// advance returns the losses. They are kept for as long as the role is, since a right may go unused for months.
func (h *roleHistory) advance(roles map[facts.Ref]facts.Role, now time.Time) map[facts.Ref]loss {
	const mostRules = 100
	if h.losses == nil {
		h.losses = map[facts.Ref]loss{}
	}
	for ref, role := range roles {
		old, known := h.previous[ref]
		if !known || old.Version == role.Version {
			continue
		}
		lost := slices.DeleteFunc(slices.Concat(old.Rules, h.losses[ref].rules), func(rule rbacv1.PolicyRule) bool {
			kept, _ := validation.Covers(role.Rules, []rbacv1.PolicyRule{rule})
			return kept
		})
		at := h.losses[ref].at
		if kept, _ := validation.Covers(role.Rules, old.Rules); !kept {
			at = now
		}
		h.losses[ref] = loss{lost[:min(len(lost), mostRules)], at}
	}
	maps.DeleteFunc(h.losses, func(ref facts.Ref, l loss) bool { return len(l.rules) == 0 || roles[ref].Name == "" })
	h.previous = roles
	return h.losses
}

// edited explains a refusal by a change to one of the subject's roles, where one is known.
func (p *policy) edited(user string, groups []string, a facts.Access, firstRefused time.Time) (explanation, bool) {
	var lead facts.Binding
	for _, b := range p.boundTo(user, groups) {
		if !reaches(b, a) {
			continue
		}
		lost := p.losses[b.Role]
		if i := slices.IndexFunc(lost.rules, func(rule rbacv1.PolicyRule) bool { return ruleAllows(rule, a) }); i >= 0 {
			return p.lostRule(b, lost.rules[i], a, lost.at), true
		}
		role := p.roles[b.Role]
		if precedes(role.Edited, firstRefused) && role.Edited.At.After(p.roles[lead.Role].Edited.At) {
			lead = b
		}
	}
	if lead.Name == "" {
		return explanation{}, false
	}
	edit := p.roles[lead.Role].Edited
	x := explanation{
		cause:  p.missingFrom(lead, a),
		detail: fmt.Sprintf("%s, through %s, was edited at %s by %s, before the refusals began. That is the likely cause.", lead.Role.Object(""), lead.Object(""), text.Time(edit.At), edit.Manager),
		advice: restore(lead.Role),
	}
	if p.watches(user, groups, a) {
		a.Namespace, a.Name = lead.Namespace, ""
		x.needs = []facts.Access{a}
		x.detail += " The subject watches all of these objects, so the grant reaches as far as that role does, and names none."
	}
	return x, true
}

// precedes reports whether an edit could have caused refusals. Only one by hand is a lead for longer than a day.
func precedes(edit facts.Write, refused time.Time) bool {
	age := refused.Sub(edit.At)
	return !edit.At.IsZero() && age >= 0 && (age < 24*time.Hour || strings.HasPrefix(edit.Manager, "kubectl"))
}

// lostRule grants every verb that the rule had on the resource, since a controller needs the others next.
func (p *policy) lostRule(b facts.Binding, rule rbacv1.PolicyRule, a facts.Access, at time.Time) explanation {
	x := explanation{cause: p.missingFrom(b, a), advice: restore(b.Role)}
	verbs, names := rule.Verbs, rule.ResourceNames
	if slices.Contains(verbs, rbacv1.VerbAll) {
		verbs = []string{a.Verb}
	}
	if len(names) == 0 {
		names = []string{""}
	}
	a.Namespace = b.Namespace
	for _, a.Verb = range verbs {
		for _, a.Name = range names {
			x.needs = append(x.needs, a)
		}
	}
	x.detail = fmt.Sprintf("%s, through %s, allowed it until %s, when it lost the rule to %s %s.",
		b.Role.Object(""), b.Object(""), text.Time(at), strings.Join(verbs, ", "), resourceOf(a)+a.Path)
	return x
}

func (p *policy) missingFrom(b facts.Binding, a facts.Access) string {
	if p.covers(b, a, anyVerb) {
		return verbMissing
	}
	return ruleMissing
}

func restore(role facts.Ref) string {
	return fmt.Sprintf("Restore %s from the chart or operator that owns it.", role.Object(""))
}

// watches reports whether the subject may watch every object of the request's kind, as a controller of them does.
func (p *policy) watches(user string, groups []string, a facts.Access) bool {
	a.Verb, a.Subresource, a.Name = "watch", "", ""
	return p != nil && a.Resource != "" && p.allows(user, groups, a)
}
