package webhook

import (
	"fmt"
	"strings"

	"github.com/blindspotexporter/blindspot-exporter/internal/conditions"
	"github.com/blindspotexporter/blindspot-exporter/internal/facts"
	"github.com/blindspotexporter/blindspot-exporter/internal/finding"
	"github.com/blindspotexporter/blindspot-exporter/internal/text"
)

// judgeRefusals reports each victim of admission. Those that a known cause explains fold into it.
func judgeRefusals(o observation, causes []finding.Finding) (findings []finding.Finding) {
	explained := map[finding.Topic]bool{}
	for _, f := range causes {
		for _, topic := range f.Explains {
			explained[topic] = explained[topic] || f.Severity == finding.Critical
		}
	}
	named := map[string]bool{}
	for _, v := range o.victims {
		named[v.by] = true
		if v.cause == finding.CauseCallFailed && !explained[v.topic()] && !o.callStillFails(v) {
			continue
		}
		f := checkVictim(o, v).On(v.object, v.source)
		f.Count, f.ExplainedBy = v.count, []finding.Topic{v.topic()}
		if !explained[v.topic()] { // victims of one error stand for each other
			f.Explains = f.ExplainedBy
		}
		findings = append(findings, f)
	}
	for _, h := range o.states {
		if v := checkHookDenials(o, h); v.Found() && !named[h.hook.Mention] {
			findings = append(findings, v.On(h.hook.Object, h.hook.Source(), metricsSource()))
		}
	}
	for _, p := range o.policies.Value {
		if v := checkPolicyDenials(o, p); v.Found() && !named[p.Name] {
			findings = append(findings, v.On(p.Object(""), p.Source(), metricsSource()))
		}
	}
	return findings
}

// callStillFails tells a hook that fails on one victim's objects from one whose outage is over.
func (o observation) callStillFails(v victim) bool {
	h := o.hookBehind(v.refusal)
	if h == nil || lacksBackend(v.quote) || !v.last.After(h.history.recovered) {
		return false
	}
	inHandler := failedInHandler(v.quote) || facts.ConnectionCause(v.quote) == finding.CauseTimeout && !strings.Contains(v.quote, "dial tcp")
	return inHandler && v.goesOn(o.now, o.config.window()/2)
}

// checkVictim words a refusal. A denial may be just what its author wanted, so only a malfunction is critical.
func checkVictim(o observation, v victim) finding.Verdict {
	verdict := finding.Verdict{Reason: finding.AdmissionBlocked, Cause: v.cause, Severity: finding.Warning, Grade: v.grade}
	malfunction := v.cause == finding.CausePolicyError || v.cause == finding.CauseExpressionError || v.cause == finding.CausePatchFailed
	if malfunction && v.grade == finding.Measured {
		verdict.Severity = finding.Critical
	}
	who := v.object
	who.Item = ""
	verdict.Evidence = fmt.Sprintf("%s cannot %s, since %s. The API server said: %s.",
		who, v.what, text.Time(v.first), strings.TrimSuffix(v.quote, "."))
	if v.workload != nil {
		verdict.Evidence += fmt.Sprintf(" %s %s has %d of %s.",
			v.workload.Kind, v.workload.Name, v.workload.Existing, text.Count(int(v.workload.Wanted), "pod"))
	}
	lead, fix := o.explainRefusal(v)
	verdict.Evidence, verdict.Fix = strings.TrimSpace(verdict.Evidence+" "+lead), fix
	if v.workload != nil {
		verdict.Fix = verdict.Fix.Say("Its controller then tries again by itself, within 17 minutes.")
	}
	return verdict
}

// explainRefusal returns what else is known of who refused, and what to look at.
func (o observation) explainRefusal(v victim) (string, finding.Fix) {
	h, policy := o.hookBehind(v.refusal), o.policy(v.by)
	switch {
	case v.isPolicy() && policy != nil:
		return o.explainPolicyRefusal(*policy, v.refusal)
	case h != nil && v.cause == finding.CauseExpressionError:
		return "That is a match condition of " + h.hook.String() + ".", h.conditionsFix()
	case h != nil && v.cause == finding.CauseCallFailed:
		return "The webhook answers the probes, so it may fail only on this object.",
			h.withLogs(finding.Say("Read why the webhook fails on it."))
	case h != nil:
		return "", h.denialFix(strings.Contains(v.what, "/eviction"))
	case v.cause == finding.CausePatchFailed:
		return o.explainFailedPatch(v)
	case v.cause != finding.CauseUnexplained:
		return "", finding.Say("Change the request as the message asks, or correct the webhook or policy that it names.")
	}
	fix := finding.Say("Correct what the message names.")
	if v.workload == nil {
		return "", fix
	}
	fix = fix.Run(finding.Kubectl("describe").Arg(strings.ToLower(v.workload.Kind), v.workload.Name).In(v.workload.Namespace))
	if mutators := o.mutatorsOf(v.workload); len(mutators) > 0 {
		return "These webhooks may have changed the pod first: " + text.List(mutators) + ".", fix
	}
	return "", fix
}

func (o observation) explainFailedPatch(v victim) (string, finding.Fix) {
	lead := "A mutating webhook answers with a patch that does not fit the object, and no failurePolicy excuses that."
	if v.workload != nil {
		if mutators := o.mutatorsOf(v.workload); len(mutators) > 0 {
			lead += " These match the pod: " + text.List(mutators) + "."
		}
	}
	return lead, finding.Say("Upgrade or correct the webhook. Until then, give the object the field that the patch expects, " +
		"or leave it out by the webhook's selectors.")
}

func (o observation) mutatorsOf(w *facts.Workload) (names []string) {
	for _, h := range o.states {
		if h.hook.Kind == facts.Mutating && h.sees(createPod(h.cluster.namespaces[w.Namespace], w.Labels.Set())) != conditions.No {
			names = append(names, h.hook.Item)
		}
	}
	return names
}

func (h *hookState) denialFix(evictions bool) finding.Fix {
	fix := finding.Say("Change the request as the message asks, or stop what keeps sending it.")
	if evictions {
		fix = finding.Say("No drain can end while this lasts. Do what the message asks. " +
			"A webhook that only wants an eviction to wait must deny it with the code 429.")
	}
	return h.withLogs(fix.Otherwise("If it should be allowed, correct the policy behind %s.", h.hook.Object))
}

func (h *hookState) withLogs(fix finding.Fix) finding.Fix {
	if len(h.probes) == 0 || h.probes[0].Pod == "" {
		return fix
	}
	return fix.Run(h.logsCommand(h.probes[0]))
}
