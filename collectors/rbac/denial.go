package rbac

import (
	"regexp"
	"strings"
	"time"

	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/component-helpers/auth/rbac/validation"

	"github.com/blindspotexporter/blindspot-exporter/internal/facts"
)

// request is what refusals are counted by. Object names are left out: there is no end of them.
type request struct {
	subject string
	class   class
	access  facts.Access
}

// denial is the history of one request.
type denial struct {
	request
	recurrence
	latest facts.AuditEvent
	// manyNames says that the refusals were for more than one object.
	manyNames bool
	// counted leaves out replayed events, so that a restart does not count them twice.
	counted int
	// allowed is when an access review last allowed the request.
	allowed time.Time
	// delay is how late its events arrive. The log says nothing yet of so recent a time.
	delay time.Duration
}

// timeOf returns when an event that arrives now took place, and notes its delay.
func (d *denial) timeOf(e facts.AuditEvent, now time.Time, loopDuration time.Duration) time.Time {
	// What is later than this is a backlog, which says nothing of the present.
	const longestDelay = 20 * time.Minute
	pause := 2 * loopDuration
	if e.Time.IsZero() || d.count > 0 && e.Time.Sub(later(now, d.last)) > pause {
		return now
	}
	if e.Time.Sub(d.last) > pause {
		d.delay = 0
	}
	if delay := now.Sub(e.Time); delay <= longestDelay {
		d.delay = max(d.delay, delay)
	}
	return e.Time
}

// needs returns the rights whose lack caused the refusal. They are not always those of the request itself.
func (d *denial) needs() []facts.Access {
	switch e := d.latest; d.class {
	case escalation:
		return rulesIn(e.Message, e.Namespace)
	case finalizers:
		if e.OwnerKind == "" {
			return nil
		}
		owner, _ := meta.UnsafeGuessKindToResource(schema.FromAPIVersionAndKind(e.OwnerAPIVersion, e.OwnerKind))
		return []facts.Access{{
			Verb: "update", Group: owner.Group, Resource: owner.Resource, Subresource: "finalizers", Namespace: e.Namespace,
		}}
	case authorization:
		a := d.access
		a.Name = e.Name
		return []facts.Access{a}
	default:
		return []facts.Access{d.access}
	}
}

var (
	ruleField  = regexp.MustCompile(`(\w+):\[([^\]]*)\]`)
	quotedWord = regexp.MustCompile(`"([^"]*)"`)
)

// rulesIn reads the lines {APIGroups:[""], Resources:["pods"], Verbs:["get" "list"]} of an escalation's refusal.
func rulesIn(message, namespace string) (needs []facts.Access) {
	const most = 200
	for line := range strings.Lines(message) {
		rule := map[string][]string{}
		for _, f := range ruleField.FindAllStringSubmatch(line, -1) {
			for _, w := range quotedWord.FindAllStringSubmatch(f[2], -1) {
				rule[f[1]] = append(rule[f[1]], w[1])
			}
		}
		for _, r := range validation.BreakdownRule(boundedRule(rule)) {
			a := facts.Access{Verb: r.Verbs[0]}
			a.Name, a.Path = strings.Join(r.ResourceNames, ""), strings.Join(r.NonResourceURLs, "")
			if len(r.Resources) > 0 {
				a.Group, a.Namespace = r.APIGroups[0], namespace
				a.Resource, a.Subresource, _ = strings.Cut(r.Resources[0], "/")
			}
			needs = append(needs, a)
		}
	}
	return needs[:min(len(needs), most)]
}

// boundedRule keeps the product of a rule's lists small.
func boundedRule(fields map[string][]string) rbacv1.PolicyRule {
	first := func(name string, n int) []string { return fields[name][:min(len(fields[name]), n)] }
	return rbacv1.PolicyRule{
		Verbs: first("Verbs", 12), APIGroups: first("APIGroups", 4), Resources: first("Resources", 20),
		ResourceNames: first("ResourceNames", 4), NonResourceURLs: first("NonResourceURLs", 20),
	}
}
