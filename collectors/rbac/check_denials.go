package rbac

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/blindspotexporter/blindspot-exporter/internal/facts"
	"github.com/blindspotexporter/blindspot-exporter/internal/finding"
	"github.com/blindspotexporter/blindspot-exporter/internal/text"
)

// checkDenials reads one subject's refusals that have one cause.
// A loop is bad, unless its cause is harmless. Anything else is info.
func checkDenials(g *refusalGroup, names UserNames) finding.Verdict {
	first := g.refusals[0]
	v := finding.Verdict{Reason: g.reason(), Cause: g.cause, Severity: finding.Info}
	if v.Reason == finding.RBACDenialLoop {
		v.Severity = finding.Warning
	}
	requests := make([]string, len(g.refusals))
	for i, r := range g.refusals {
		requests[i] = describeRefusal(r.refusal)
	}
	origin := describeCaller(first.refusal, names)
	if first.quotedIn.Name != "" {
		v.Heard.In, origin = first.quotedIn.Namespace, fmt.Sprintf("This is only what an Event of %s quotes.", first.quotedIn.Object(""))
	}
	if first.logged != nil {
		v.Heard.In, origin = first.logged.namespace, describeLog(first.logged)
	}
	v.Evidence = sentences(fmt.Sprintf("%s was refused: %s.", g.object(), text.List(requests)), g.detail, origin)
	v.Fix = remedy(g.explanation, names.toBind(first.subject), rightsToGrant(g))
	if l := first.logged; l != nil && !l.confirmed {
		v.Fix = finding.Say("Compare its log with its rights. Given the right to create subjectaccessreviews, the exporter does so, and offers a grant.").
			Run(finding.Kubectl("auth", "can-i", "--list").In(cmp.Or(first.access.Namespace, l.namespace)).Flag("--as", first.subject))
	}
	return v
}

func describeLog(l *logged) string {
	where, review := "the log of pod "+l.String(), "and an access review agrees"
	if l.crash != nil {
		where += ", in a run that failed"
		if !l.crash.Final {
			where += fmt.Sprintf(" (%s)", text.Count(int(l.crash.Restarts), "restart"))
		}
	}
	if !l.confirmed {
		review = "and no access review has confirmed it"
	}
	return fmt.Sprintf("This is from %s, %s.", where, review)
}

func rightsToGrant(g *refusalGroup) (rights []facts.Access) {
	const most = 200
	for _, r := range g.refusals {
		// A loop's fix must not carry along whatever else the subject once tried.
		if len(rights) >= most || !r.loops() && g.reason() == finding.RBACDenialLoop {
			break
		}
		if r.class == aggregated || r.logged != nil && !r.logged.confirmed {
			continue
		}
		if r.toGrant != nil {
			rights = append(rights, r.toGrant...)
			continue
		}
		for _, a := range r.needs() {
			// Names differ from pod to pod, so a rule is limited to one only where that matters most.
			nameMatters := a.Resource == "secrets" || g.cause == finding.CauseResourceNameMismatch
			canBeNamed := !r.manyNames && a.Verb != "create"
			if r.class == authorization && (!nameMatters || !canBeNamed) {
				a.Name = ""
			}
			rights = append(rights, a)
			if r.logged != nil && r.logged.informer {
				a.Verb = "watch"
				rights = append(rights, a)
			}
		}
	}
	return rights
}

func describeRefusal(r *refusal) string {
	pace := ""
	if r.loops() && (r.logged == nil || r.logged.crash == nil) {
		pace = ", every " + text.Duration(r.every)
	}
	return fmt.Sprintf("%s (%s%s, last %s)", describe(r.access), text.Count(r.count, "time"), pace, text.Time(r.last))
}

func describeCaller(r *refusal, names UserNames) string {
	e := r.latest
	if names.show(r.subject) != r.subject || names.show(e.Impersonator) != e.Impersonator {
		e.SourceIP = "" // it would identify the person
	}
	var parts []string
	add := func(label, value string) {
		if value != "" {
			parts = append(parts, label+" "+value)
		}
	}
	add("pod", e.Pod)
	add("impersonated by", names.show(e.Impersonator))
	add("address", e.SourceIP)
	add("user agent", e.UserAgent)
	if len(parts) == 0 {
		return ""
	}
	return "Caller: " + strings.Join(parts, ", ") + "."
}

// sentences joins those that are not empty.
func sentences(all ...string) string {
	return strings.Join(slices.DeleteFunc(all, func(s string) bool { return s == "" }), " ")
}
