package webhook

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/blindspotexporter/blindspot-exporter/internal/facts"
	"github.com/blindspotexporter/blindspot-exporter/internal/finding"
	"github.com/blindspotexporter/blindspot-exporter/internal/text"
)

// counted is how much a counter of the API server grew in a period.
type counted struct {
	period
	n float64
}

func sumCounted(periods []counted) (n float64) {
	for _, p := range periods {
		n += p.n
	}
	return n
}

// steadyDenials words a counter that has kept growing, or returns "". A person's few tries are not steady.
func (o observation) steadyDenials(kind, name string) string {
	const leastPeriods, leastDenials = 4, 10
	periods := o.counted[facts.Counter{Measure: facts.Denied, Kind: kind, Name: name}]
	if len(periods) < leastPeriods || sumCounted(periods) < leastDenials {
		return ""
	}
	last := periods[len(periods)-1].until
	lasted := last.Sub(periods[0].since)
	if lasted < 4*o.config.loopGrace() || o.now.Sub(last) > o.config.window()/2 {
		return ""
	}
	return fmt.Sprintf("keeps denying requests: %.0f in the last %s.", sumCounted(periods), text.Duration(lasted))
}

const whoIsDenied = "The API server's metrics do not say whose they are. " +
	"An audit source (--audit.file, or the chart's audit values) would name the client and the message."

// checkHookDenials reads the API server's metrics. Steady denials are bad: only a client that loops gets them.
func checkHookDenials(o observation, h *hookState) finding.Verdict {
	v := finding.Verdict{Reason: finding.AdmissionBlocked, Cause: finding.CauseWebhookDenied, Severity: finding.Warning}
	seen := o.steadyDenials(h.hook.Kind, h.hook.Item)
	if seen == "" && o.config.OneRound {
		const leastShare = 0.9
		if o.total(h, facts.Denied) >= leastShare*o.total(h, facts.Calls) && !h.dryRun.refused {
			seen, v.Severity = o.lifetimeDenials(h.hook.Kind, h.hook.Item)
		}
	}
	if seen == "" {
		return finding.Verdict{}
	}
	v.Evidence = fmt.Sprintf("%s %s It is registered for %s. %s", h.subject(), seen, resourcesOf(h.hook), whoIsDenied)
	v.Fix = h.withLogs(finding.Say("Find in the webhook's log whom it denies, and why."))
	if strings.Contains(resourcesOf(h.hook), "pods/eviction") {
		v.Fix = v.Fix.Say("If those are evictions, no drain can end. One that should only wait must be denied with the code 429.")
	}
	return v
}

// lifetimeDenials is all that one round can tell: that a hook or policy has denied often.
func (o observation) lifetimeDenials(kind, name string) (string, finding.Severity) {
	const leastDenials = 10
	counter := facts.Counter{Measure: facts.Denied, Kind: kind, Name: name}
	denied := o.sample.Counters[counter]
	if denied < leastDenials {
		return "", ""
	}
	age := o.sample.At.Sub(time.Unix(int64(o.sample.Process), 0))
	seen := fmt.Sprintf("has denied %.0f requests in the %s since the API server started.", denied, text.Duration(age))
	justNow := len(o.counted[counter]) > 0
	if justNow {
		return seen, finding.Warning
	}
	seen += " That may be over."
	if denied >= age.Minutes() {
		return seen, finding.Warning
	}
	return seen, finding.Info
}

func resourcesOf(hook facts.Hook) string {
	var resources []string
	for _, rule := range hook.Admission.Rules {
		resources = append(resources, rule.Resources...)
	}
	return text.List(resources)
}

// checkPolicyDenials is checkHookDenials for a policy.
func checkPolicyDenials(o observation, p facts.Policy) finding.Verdict {
	seen, severity := o.steadyDenials(p.Kind, p.Name), finding.Warning
	if seen == "" && o.config.OneRound && !slices.ContainsFunc(o.states, func(h *hookState) bool { return h.dryRun.refused }) {
		seen, severity = o.lifetimeDenials(p.Kind, p.Name)
	}
	if seen == "" {
		return finding.Verdict{}
	}
	return finding.Verdict{
		Reason: finding.AdmissionBlocked, Cause: finding.CausePolicyDenied, Severity: severity,
		Evidence: fmt.Sprintf("%s %s It matches %s. %s", p.Object(""), seen, text.List(p.Resources), whoIsDenied),
		Fix: finding.Say("See which controller writes those resources, and whether the policy is meant to stop it:").
			Run(policyCommand(finding.Kubectl("describe"), p.Ref)),
	}
}
