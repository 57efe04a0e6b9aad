package webhook

import (
	"fmt"
	"time"

	"k8s.io/apimachinery/pkg/labels"

	"github.com/blindspotexporter/blindspot-exporter/internal/finding"
	"github.com/blindspotexporter/blindspot-exporter/internal/source/kube"
	"github.com/blindspotexporter/blindspot-exporter/internal/source/served"
	"github.com/blindspotexporter/blindspot-exporter/internal/text"
)

// observation is all that is known of a hook in one round.
type observation struct {
	now     time.Time
	hook    kube.Hook
	backend *kube.Backend
	probes  probes
	// review is nil if none was sent.
	review    *review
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
	// podsAnswer says that some webhook's pod answers direct dials, so silence from one means something.
	podsAnswer  bool
	cutOffPorts []int32
	providerID  string
	namespaces  map[string]kube.Namespace
	// guards are the hooks that fail closed on pods.
	guards []*observation
	// owners names the workload of each pod that does not answer.
	owners map[kube.Ref]kube.Ref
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
	var hanging []kube.Hook
	for _, o := range observations {
		v := probeVerdict(o)
		o.history.advance(v.reason != "", o.now, window)
		if v.reason == "" && o.probes.allAnswer() {
			o.history.probedHealthy, o.history.lastSuccess = true, o.now
		}
		latent := v.reason != "" && o.overruled(v)
		switch {
		case o.hook.Unavailable != "":
			v, latent = unavailable(o, v), false
		case v.reason == "", latent && !o.history.probedHealthy:
			v, latent = first(o, checkCalls, checkLatency), false
		}
		if v.reason != "" {
			findings = append(findings, o.finding(v, latent))
		}
		if v.cause == served.Timeout && o.hook.FailOpen && !latent {
			hanging = append(hanging, o.hook)
		}
		findings = append(findings, checkDeadlock(o)...)
	}
	return append(findings, checkBudget(hanging, cluster.namespaces)...)
}

// overruled reports whether real calls have been answered since the probes began
// to fail. The API server may take another route than they do, or keep a connection open.
func (o *observation) overruled(v verdict) bool {
	if configurationVerdict(o).reason != "" || v.cause == someEndpoints {
		return false
	}
	if o.hook.Kind == kube.APIService { // the aggregator's check is a real call, but verifies no certificate
		return v.reason != finding.WebhookUntrusted && v.reason != finding.WebhookNameMismatch
	}
	return !o.namesake && o.history.answeredSince(o.history.faultySince)
}

// finding adds the impact, which decides the severity, and the topics by which findings fold.
func (o *observation) finding(v verdict, latent bool) finding.Finding {
	f := finding.Finding{Reason: v.reason, Cause: v.cause, Severity: finding.Critical, Object: o.hook.Object, Fix: v.fix}
	failing, measured := o.history.failing()
	f.Count = int(failing.failed())
	impact := "It fails closed, so the requests that it matches fail."
	switch {
	case o.hook.Idle:
		f.Severity, impact = finding.Info, "Nothing calls it at present."
	case latent:
		f.Severity, impact = finding.Warning, "This is new. Real calls still succeed, probably over connections that were open already, and will fail when those close."
	case v.cause == nearTimeout:
		f.Severity, impact = finding.Warning, "Every request that it matches waits that long."
	case o.hook.FailOpen && v.cause == served.Timeout && o.endangersLeases():
		f.Cause, impact = "timeout_blocks_leases", "It fails open, but matches leases: each renewal waits for it, so the controller manager and scheduler lose leadership."
		f.Fix += "\nExempt leases from its rules now, or lower its timeoutSeconds to 2:" + editCommand(o)
	case o.hook.FailOpen:
		f.Severity, impact = finding.Warning, "It fails open, so its policy is being skipped."
	case v.reason == finding.WebhookCallsFailing && !measured && o.probes.count(probe.answersAPIServer) > 0:
		f.Severity, impact = finding.Warning, "It answers probes now, so this may be over."
	case o.hook.Kind == kube.Conversion:
		impact = "Its objects cannot be read in other versions, which can stop garbage collection everywhere."
	case o.hook.Kind == kube.APIService:
		impact = "Its API fails, and while discovery is incomplete no namespace can finish deleting."
	}
	f.Evidence = v.evidence + " " + impact
	if o.hook.FailOpen && measured && v.reason != finding.WebhookCallsFailing {
		f.Evidence += fmt.Sprintf(" %s failed open lately.", text.Count(f.Count, "real call"))
	}

	shared := finding.About(string(v.reason), v.cause, o.backend.ServerName, fmt.Sprint(o.backend.Port))
	cutOff := len(o.cluster.cutOffPorts) > 0 && o.probes.count(probe.blocked) > 0
	switch {
	case onAPIServersSide(v.cause):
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
