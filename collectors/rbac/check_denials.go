package rbac

import (
	"cmp"
	"fmt"
	"strings"
	"time"

	"github.com/blindspotexporter/blindspot-exporter/internal/facts"
	"github.com/blindspotexporter/blindspot-exporter/internal/finding"
	"github.com/blindspotexporter/blindspot-exporter/internal/text"
)

// refusal is a denial that is to be reported.
type refusal struct {
	denial
	// every is the period of its loop, or 0; fast says that the loop has no pauses.
	every      time.Duration
	fast       bool
	nowAllowed bool
	// quotedIn is the object whose Event is the only evidence.
	quotedIn string
	// wanted, if set, are the rights to grant in place of those that were refused.
	wanted []facts.Access
}

// probingResources is how many kinds a client must be refused to list before it looks like one that tries them all.
const probingResources = 10

// checkDenials makes one finding of each subject and cause. Refusals come most important first.
func checkDenials(refusals []refusal, p *policy, names UserNames) (findings []finding.Finding) {
	type group struct {
		explanation
		refusals []refusal
	}
	listed := map[string]map[string]bool{}
	lists := func(r refusal) bool {
		return r.class == authorization && (r.access.Verb == "list" || r.access.Verb == "watch")
	}
	for _, r := range refusals {
		if lists(r) {
			if listed[r.subject] == nil {
				listed[r.subject] = map[string]bool{}
			}
			listed[r.subject][r.access.Resource+"."+r.access.Group] = true
		}
	}
	var groups []*group
	bySubjectAndCause := map[[2]string]*group{}
	for _, r := range refusals {
		if r.class == authentication {
			findings = append(findings, checkAuthentication(r)...)
			continue
		}
		x := r.explain(p)
		if r.routine(x) {
			continue
		}
		r.wanted = x.needs
		// A tool that tries every kind skips those that it is refused; a real loop among them does not.
		if x.cause == ruleMissing && lists(r) && !r.fast && len(listed[r.subject]) >= probingResources {
			x = explanation{cause: probing, detail: "It seems to try every kind, and to skip those that it may not list.", advice: "Nothing, or configure it to look only at what it needs. Do not grant it everything."}
		}
		key := [2]string{r.subject, x.cause}
		if bySubjectAndCause[key] == nil {
			bySubjectAndCause[key] = &group{explanation: x}
			groups = append(groups, bySubjectAndCause[key])
		}
		bySubjectAndCause[key].refusals = append(bySubjectAndCause[key].refusals, r)
	}
	for _, g := range groups {
		findings = append(findings, denialFinding(g.explanation, g.refusals, names))
	}
	return findings
}

// routine recognises the refusals that every healthy cluster has. They are counted, and are no finding.
func (r refusal) routine(x explanation) bool {
	switch {
	case r.access.Verb == "head" && r.access.Path == "/livez/ping":
		return true // clients read from the answer's headers whether the server has priority and fairness
	case r.every > 0:
		return false
	}
	// Kubelets race the authorizer with each pod, and the control plane races its own roles at each start.
	builtIn := isNode(r.subject) || strings.HasPrefix(r.subject, "system:kube-") || strings.HasPrefix(r.subject, "system:serviceaccount:kube-system:")
	return x.cause == nodeRefused || x.cause == nowAllowed && builtIn
}

func denialFinding(x explanation, refusals []refusal, names UserNames) finding.Finding {
	const mostNeeds = 200
	user := names.show(refusals[0].subject)
	f := finding.Finding{Reason: finding.RBACDenied, Cause: x.cause, Severity: finding.Info, Object: subjectObject(user)}
	var needs []facts.Access
	var told []string
	for _, r := range refusals {
		f.Count, told = f.Count+r.count, append(told, r.String())
		if r.every > 0 && !harmless(x.cause) {
			f.Reason, f.Severity = finding.RBACDenialLoop, finding.Warning
		}
		// A loop's fix must not carry along whatever else the subject once tried.
		if len(needs) >= mostNeeds || r.every == 0 && f.Reason == finding.RBACDenialLoop {
			continue
		}
		if r.wanted != nil {
			needs = append(needs, r.wanted...)
			continue
		}
		for _, a := range r.needs() {
			// Names differ from pod to pod, so a rule is limited to one only where that matters most.
			if r.class == authorization && (r.manyNames || a.Resource != "secrets" && x.cause != "resource_name_mismatch" || a.Verb == "create") {
				a.Name = ""
			}
			needs = append(needs, a)
		}
	}
	f.Evidence = strings.TrimSpace("Refused: "+text.List(told)+". "+x.detail) + caller(refusals[0], names)
	f.Fix = remedy(x, names.toBind(refusals[0].subject), needs)
	return f
}

// checkAuthentication reports a client that keeps presenting a credential that is not accepted.
// Health checks without any credential get 401 by design, and ask only for paths.
func checkAuthentication(r refusal) []finding.Finding {
	if r.every == 0 || r.access.Path != "" {
		return nil
	}
	return []finding.Finding{{
		Reason: finding.RBACAuthenticationFailing, Cause: "unauthorized", Severity: finding.Warning, Count: r.count,
		Object:   finding.Object{Kind: "Client", Name: cmp.Or(r.subject, "unknown")},
		Evidence: fmt.Sprintf("It got 401 %s, every %s, last for %s, as user agent %q.", text.Count(r.count, "time"), text.Duration(r.every), describe(r.latest.Access), r.latest.UserAgent),
		Fix: "Its token or client certificate has expired, or its service account was recreated. Find it by its address, and restart it or renew the credential:" +
			text.Command("kubectl", "get", "pods", "-A", "--field-selector", "status.podIP="+r.subject),
	}}
}

func (r refusal) String() string {
	pace := ""
	if r.every > 0 {
		pace = ", every " + text.Duration(r.every)
	}
	return fmt.Sprintf("%s (%s%s, last %s)", describe(r.access), text.Count(r.count, "time"), pace, text.Time(r.last))
}

func caller(r refusal, names UserNames) string {
	if r.quotedIn != "" {
		return " This is only what an Event of " + r.quotedIn + " quotes."
	}
	e := r.latest
	if names.show(r.subject) != r.subject || names.show(e.Impersonator) != e.Impersonator {
		e.SourceIP = "" // it would identify the person
	}
	var parts []string
	for _, part := range [][2]string{{"pod ", e.Pod}, {"impersonated by ", names.show(e.Impersonator)}, {"address ", e.SourceIP}, {"user agent ", e.UserAgent}} {
		if part[1] != "" {
			parts = append(parts, part[0]+part[1])
		}
	}
	if len(parts) == 0 {
		return ""
	}
	return " Caller: " + strings.Join(parts, ", ") + "."
}
