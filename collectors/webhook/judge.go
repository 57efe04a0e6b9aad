package webhook

import (
	"fmt"
	"time"

	"k8s.io/apimachinery/pkg/labels"

	"github.com/blindspotexporter/blindspot-exporter/internal/facts"
	"github.com/blindspotexporter/blindspot-exporter/internal/finding"
)

// observation is all that is known of a hook in one round.
type observation struct {
	now     time.Time
	hook    facts.Hook
	backend *facts.Backend
	probes  probes
	// review is nil if none was sent.
	review    *review
	dryRun    dryRun
	history   *history
	complaint complaint
	// namesake says that another configuration has a hook of this name. Metrics cannot tell them apart.
	namesake bool
	// podLabels are those of the backend's pods and pod templates, where they matter.
	podLabels []labels.Set
	cluster   *surroundings
}

// surroundings is what the hooks of a round have in common.
type surroundings struct {
	oneRound bool
	// podsAnswer says that some webhook's pod answers direct dials, so silence from one means something.
	podsAnswer  bool
	cutOffPorts []int32
	providerID  string
	namespaces  map[string]facts.Namespace
	// guards are the hooks that fail closed on pods.
	guards []*observation
	// owners names the workload of each pod that does not answer.
	owners map[facts.Ref]facts.Ref
}

// verdict is what is wrong with a hook. The zero value is nothing.
type verdict struct {
	reason               finding.Reason
	cause, evidence, fix string
}

func first(o *observation, checks ...func(*observation) verdict) verdict {
	for _, check := range checks {
		if v := check(o); v.reason != "" {
			return v
		}
	}
	return verdict{}
}

func configurationVerdict(o *observation) verdict {
	return first(o, checkService, checkBundle, checkEndpoints)
}

// probeVerdict is the first fault on the way from the API server to the hook's answer.
func probeVerdict(o *observation) verdict {
	return first(o, configurationVerdict, checkReachable, checkCertificate, checkAnswer)
}

// judge weighs the probes against real calls, and gives at most one finding for each hook's health.
func judge(observations []*observation, cluster *surroundings, window time.Duration) (findings []finding.Finding) {
	// Hooks of one server share its fate, though only some of them may get calls.
	surviving := map[facts.Target]bool{}
	for _, o := range observations {
		v := probeVerdict(o)
		o.history.advance(v.reason != "" || o.dryRun.failure != "", o.now, window)
		if v.reason == "" && o.dryRun.failure == "" && o.probes.allAnswer() {
			o.history.probedHealthy, o.history.lastSuccess = true, o.now
		}
		if v.reason != "" && o.overruled(v) && sparesOpenConnections(v) {
			surviving[o.hook.Target] = true
		}
	}
	var hanging []facts.Hook
	for _, o := range observations {
		v, latent := o.weigh(surviving[o.hook.Target])
		if v.reason != "" {
			findings = append(findings, o.finding(v, latent))
		}
		if v.cause == finding.CauseTimeout && o.hook.FailOpen && !latent {
			hanging = append(hanging, o.hook)
		}
		findings = append(findings, checkDeadlock(o)...)
	}
	return append(findings, checkBudget(hanging, cluster.namespaces)...)
}

// weigh returns what is wrong with a hook, and whether calls have been seen to survive it.
func (o *observation) weigh(serverSurvives bool) (v verdict, latent bool) {
	v = probeVerdict(o)
	if o.hook.Unavailable != "" {
		return unavailable(o, v), false
	}
	overruled := v.reason != "" && o.overruled(v)
	// The aggregator checks over new connections, so a probe that never agreed with it takes another route.
	otherRoute := o.hook.Kind == facts.APIService && !o.history.probedHealthy
	if v.reason == "" || overruled && (otherRoute || !sparesOpenConnections(v)) {
		return first(o, checkCalls, checkLatency), false
	}
	bySibling := serverSurvives && sparesOpenConnections(v) && o.hook.Admission != nil && !o.failureSeen() && configurationVerdict(o).reason == ""
	return v, overruled || bySibling
}

// sparesOpenConnections reports whether a fault hits only new connections.
func sparesOpenConnections(v verdict) bool {
	return v.reason != finding.WebhookSlow && v.reason != finding.WebhookBadResponse && v.cause != someEndpoints
}

// overruled reports whether the API server's calls have been answered since the probes
// began to fail. It may take another route than they do, or keep a connection open.
func (o *observation) overruled(v verdict) bool {
	if configurationVerdict(o).reason != "" || v.cause == someEndpoints {
		return false
	}
	if o.hook.Kind == facts.APIService { // the aggregator's check is a real call, but verifies no certificate
		return v.reason != finding.WebhookUntrusted && v.reason != finding.WebhookNameMismatch
	}
	if o.dryRun.conclusive() {
		return o.dryRun.answered
	}
	return !o.namesake && o.history.answeredSince(o.history.faultySince)
}

// finding adds the impact, which decides the severity, and the topics by which findings fold.
func (o *observation) finding(v verdict, latent bool) finding.Finding {
	severity, impact := o.impact(v, latent)
	failing, _ := o.history.failing()
	f := finding.Finding{
		Reason: v.reason, Cause: v.cause, Severity: severity, Object: o.hook.Object,
		Evidence: v.evidence + " " + impact, Fix: v.fix, Count: int(failing.failed()),
	}
	if !latent && o.blocksLeases(v) {
		f.Cause = "timeout_blocks_leases"
		f.Fix += "\nExempt leases from its rules now, or lower its timeoutSeconds to 2:" + editCommand(o)
	}
	shared := finding.About(string(v.reason), v.cause, o.backend.ServerName, fmt.Sprint(o.backend.Port))
	cutOff := len(o.cluster.cutOffPorts) > 0 && o.probes.count(probe.blocked) > 0
	switch {
	case onAPIServersSide(v.cause):
		shared = finding.About(v.cause)
	case v.cause == serviceRouting && v.reason == finding.WebhookBlockedFromAPIServer:
		shared = finding.About(v.cause)
	case cutOff:
		shared = finding.About("cut off")
		f.Evidence += " The API server reaches no webhook's pod at all."
	case v.reason == finding.WebhookCallsFailing, v.reason == finding.WebhookBadResponse, v.cause == nearTimeout:
		shared = hookTopic(o.hook.Mention) // these belong to one handler, not to its server
	}
	f.Explains, f.ExplainedBy = []finding.Topic{hookTopic(o.hook.Mention), shared}, []finding.Topic{shared}
	if v.reason == finding.WebhookUntrusted {
		f.Explains = append(f.Explains, finding.HookCertificate(o.hook.Mention))
	}
	if v.reason == finding.WebhookNoEndpoints {
		f.Explains = append(f.Explains, finding.About("deadlock", o.hook.Kind, o.hook.Name, o.hook.Item))
	}
	return f
}

func hookTopic(mention string) finding.Topic { return finding.About("webhook", mention) }
