package rbac

import (
	"slices"

	"github.com/blindspotexporter/blindspot-exporter/internal/finding"
)

// refusalGroup is the refusals of one subject that have one cause, loops first. It makes one finding.
type refusalGroup struct {
	// explanation is that of the first refusal.
	explanation
	refusals []explainedRefusal
}

type explainedRefusal struct {
	*refusal
	own explanation
}

// groupRefusals explains refusals of rights, and leaves out the routine ones.
func groupRefusals(refusals []*refusal, p *policy) (groups []*refusalGroup) {
	type key struct {
		subject string
		cause   finding.Cause
	}
	byKey, probers := map[key]*refusalGroup{}, probingSubjects(refusals)
	for _, r := range refusals {
		x := explain(r, p)
		if r.routine(x.cause) {
			continue
		}
		explained := explainedRefusal{r, x}
		// A tool that tries every kind skips those that it is refused; a real loop among them does not.
		if x.cause == finding.CauseRuleMissing && r.lists() && !r.fast && probers[r.subject] {
			x = explanation{
				cause:  finding.CauseProbing,
				detail: "The client seems to try every kind, and to skip those that it may not list.",
				advice: "Nothing, or configure the client to look only at what it needs. Do not grant it everything.",
			}
		}
		k := key{r.subject, x.cause}
		if byKey[k] == nil {
			byKey[k] = &refusalGroup{explanation: x}
			groups = append(groups, byKey[k])
		}
		byKey[k].refusals = append(byKey[k].refusals, explained)
	}
	return groups
}

// probingSubjects returns those that are refused to list so many kinds that they seem to try them all.
func probingSubjects(refusals []*refusal) map[string]bool {
	const manyKinds = 10
	type listing struct{ subject, group, resource string }
	seen, kinds, probers := map[listing]bool{}, map[string]int{}, map[string]bool{}
	for _, r := range refusals {
		l := listing{r.subject, r.access.Group, r.access.Resource}
		if !r.lists() || seen[l] {
			continue
		}
		seen[l] = true
		if kinds[r.subject]++; kinds[r.subject] == manyKinds {
			probers[r.subject] = true
		}
	}
	return probers
}

func (r *refusal) lists() bool {
	return r.class == authorization && (r.access.Verb == "list" || r.access.Verb == "watch")
}

// routine recognises the refusals that every healthy cluster has. They are counted, and are no finding.
func (r *refusal) routine(cause finding.Cause) bool {
	switch {
	case r.access.Verb == "head" && r.access.Path == "/livez/ping":
		return true // clients read from the answer's headers whether the server has priority and fairness
	case r.loops():
		return false
	}
	// Kubelets race the authorizer with each pod, and the control plane races its own roles at each start.
	return cause == finding.CauseNodeRefused || cause == finding.CauseNowAllowed && isBuiltIn(r.subject)
}

func (g *refusalGroup) object() finding.Object { return g.refusals[0].object }

func (g *refusalGroup) reason() finding.Reason {
	if g.refusals[0].loops() && !harmless(g.cause) {
		return finding.RBACDenialLoop
	}
	return finding.RBACDenied
}

// interrupted reports whether it has loops, and none of them can be seen now.
func (g *refusalGroup) interrupted() bool {
	seenToLoop := func(r explainedRefusal) bool { return r.loops() && !r.interrupted }
	return g.refusals[0].loops() && !slices.ContainsFunc(g.refusals, seenToLoop)
}
