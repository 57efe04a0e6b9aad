package webhook

import (
	"fmt"

	"github.com/blindspotexporter/blindspot-exporter/internal/finding"
	"github.com/blindspotexporter/blindspot-exporter/internal/source/kube"
)

// observation is all that one round learnt about a hook.
type observation struct {
	hook    kube.Hook
	backend *kube.Backend
	probes  probes
	// podsAnswer says that some webhook's pod answers direct dials, so silence from one means something.
	podsAnswer bool
}

// verdict is what is wrong with a hook. The zero value is nothing.
type verdict struct {
	reason               finding.Reason
	cause, evidence, fix string
}

// judge reports the first fault on the way from the API server to the hook's answer.
func judge(o *observation) []finding.Finding {
	for _, check := range []func(*observation) verdict{checkService, checkEndpoints, checkReachable} {
		if v := check(o); v.reason != "" {
			return []finding.Finding{o.finding(v)}
		}
	}
	return nil
}

// finding adds the impact, which decides the severity.
func (o *observation) finding(v verdict) finding.Finding {
	severity, impact := finding.Critical, "It fails closed, so the requests that it matches fail."
	switch {
	case o.hook.Idle:
		severity, impact = finding.Info, "Nothing calls it at present."
	case o.hook.FailOpen:
		severity, impact = finding.Warning, "It fails open, so its policy is being skipped."
	}
	shared := finding.About(string(v.reason), v.cause, o.backend.ServerName, fmt.Sprint(o.backend.Port))
	return finding.Finding{
		Reason: v.reason, Cause: v.cause, Severity: severity, Object: o.hook.Object,
		Evidence: v.evidence + " " + impact, Fix: v.fix,
		Explains: []finding.Topic{hookTopic(o.hook.Item), shared}, ExplainedBy: []finding.Topic{shared},
	}
}

func hookTopic(name string) finding.Topic { return finding.About("webhook", name) }

// blindSpot returns what the probes could not see of a hook.
func blindSpot(o *observation) error {
	switch {
	case o.probes.count(probe.offLimits) > 0:
		return &finding.Gap{Source: "direct", Cause: finding.NotProbeable, Fix: fmt.Sprintf(
			"%s is local to the API server's host, so only real calls can show its health.", o.backend)}
	case o.probes.count(probe.failsDirectly) == 0 || o.probes.count(probe.answersDirectly) > 0:
		return nil
	case o.probes.count(probe.failsAPIServer) > 0 && o.podsAnswer:
		return nil // down for everyone, which is a finding
	case o.backend.URL == "" && !o.podsAnswer:
		return &finding.Gap{Source: "direct", Cause: finding.NotProbeable, Fix: "No webhook's pod answers a direct dial from here, so their certificates and answers are not checked. Run the exporter in the cluster, and let it reach them."}
	}
	return &finding.Gap{Source: "direct", Cause: finding.NotProbeable, Fix: fmt.Sprintf(
		"%s does not answer the exporter, perhaps because it admits only the API server. Let the exporter reach it to have its certificate checked.", o.backend)}
}
