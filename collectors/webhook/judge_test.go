package webhook

import (
	"crypto/x509"
	"errors"
	"testing"
	"time"

	"github.com/blindspotexporter/blindspot-exporter/internal/facts"
	"github.com/blindspotexporter/blindspot-exporter/internal/finding"
	"github.com/blindspotexporter/blindspot-exporter/internal/finding/findingtest"
	"github.com/blindspotexporter/blindspot-exporter/internal/pki/pkitest"
)

func healthy(now time.Time) *observation {
	ca, endpoint := pkitest.NewCA("ca"), facts.Endpoint{Host: "203.0.113.2", Port: 8443, Pod: "hook-0"}
	o := &observation{
		now: now, history: &history{}, cluster: &surroundings{podsAnswer: true},
		hook:    facts.Hook{Object: finding.Object{Kind: facts.Validating, Name: "n", Item: "h"}, Mention: "h", CABundle: pkitest.PEM(ca), Timeout: 10 * time.Second},
		backend: &facts.Backend{Target: facts.Target{Namespace: "a", Service: "hook", Port: 443}, ServerName: "hook.a.svc", ServiceFound: true, PortFound: true, Endpoints: []facts.Endpoint{endpoint}},
		probes:  probes{{Endpoint: endpoint, viaAPIServer: &proxied{}}},
	}
	o.probes[0].direct.Chain = []*x509.Certificate{ca.Issue("hook.a.svc").Certificate}
	return o
}

func TestJudge(t *testing.T) {
	type edit func(*observation)
	now := time.Now()
	var (
		firewall edit = func(o *observation) { o.probes[0].viaAPIServer.failure = "i/o timeout" }
		noDirect edit = func(o *observation) { o.probes[0].direct.Err = errors.New("i/o timeout") }
		noProxy  edit = func(o *observation) { o.probes[0].viaAPIServer = nil }
		longAgo  edit = func(o *observation) { o.history.faultySince = now.Add(-time.Hour) }
	)
	const noRoute = "dial tcp 198.51.100.130:443: connect: no route to host"
	viaClusterIP := func(o *observation) { o.backend.ClusterIP = "198.51.100.130" }
	dryRunAnswers := func(o *observation) { o.dryRun.answered = true }
	dryRunFails := func(message string) edit {
		return func(o *observation) {
			viaClusterIP(o)
			o.dryRun.failure = message
		}
	}
	traffic := func(secondsAgo time.Duration, answered, failed float64) edit {
		at := now.Add(-secondsAgo * time.Second)
		return func(o *observation) {
			o.history.record(calls{since: at.Add(-time.Second), until: at, answered: answered, failedClosed: failed, timed: answered + failed})
		}
	}
	event := func(message string) edit {
		return func(o *observation) { o.complaint = complaint{message: message, last: now.Add(-time.Minute), count: 4} }
	}
	const blocked, failing = "WebhookBlockedFromAPIServer/timeout", "critical WebhookCallsFailing/call_failed"
	for name, test := range map[string]struct {
		edits []edit
		want  string
	}{
		"healthy":                             {nil, ""},
		"firewall":                            {[]edit{firewall}, "critical " + blocked},
		"firewall, failing open":              {[]edit{firewall, func(o *observation) { o.hook.FailOpen = true }}, "warning " + blocked},
		"firewall, no rules":                  {[]edit{firewall, func(o *observation) { o.hook.Idle = true }}, "info " + blocked},
		"calls from before do not overrule":   {[]edit{firewall, traffic(30, 50, 0)}, "critical " + blocked},
		"calls since then overrule":           {[]edit{firewall, longAgo, traffic(30, 1, 0)}, "info " + blocked},
		"a dry run on an open connection":     {[]edit{firewall, dryRunAnswers, func(o *observation) { o.history.probedHealthy = true }}, "warning " + blocked},
		"a dry run overrules a review":        {[]edit{dryRunAnswers, func(o *observation) { o.review = &review{fault: "redirect"} }}, ""},
		"a dry run cannot dial the ClusterIP": {[]edit{dryRunFails(noRoute)}, "critical WebhookBlockedFromAPIServer/service_routing"},
		"a dry run times out":                 {[]edit{dryRunFails("context deadline exceeded")}, "critical WebhookCallsFailing/service_routing"},
		"and a review is answered at once":    {[]edit{dryRunFails("context deadline exceeded"), func(o *observation) { o.review = &review{} }}, "critical WebhookBlockedFromAPIServer/service_routing"},
		"a dry run gets the handler's error":  {[]edit{dryRunFails("an error on the server has prevented the request")}, failing},
		"one burst on the ClusterIP":          {[]edit{viaClusterIP, traffic(30, 0, 9), event(noRoute)}, "critical WebhookCallsFailing/service_routing"},
		"lasting failures on the ClusterIP":   {[]edit{viaClusterIP, traffic(60, 0, 9), traffic(30, 0, 9), event(noRoute)}, "critical WebhookBlockedFromAPIServer/service_routing"},
		"Events, and a dry run since":         {[]edit{event("EOF"), dryRunAnswers}, ""},
		"until one fails":                     {[]edit{firewall, longAgo, traffic(60, 9, 0), traffic(30, 0, 1)}, "critical " + blocked},
		"a namesake's calls do not overrule":  {[]edit{firewall, longAgo, traffic(30, 1, 0), func(o *observation) { o.namesake = true }}, "critical " + blocked},
		"down for all":                        {[]edit{firewall, noDirect}, "critical WebhookUnreachable/timeout"},
		"F02 admits only the API server":      {[]edit{noDirect}, ""},
		"F02 without the proxy":               {[]edit{noDirect, noProxy}, ""},
		"no proxy, and calls fail to dial":    {[]edit{noProxy, event("dial tcp 203.0.113.2:8443: i/o timeout")}, "critical " + blocked},
		"no proxy, and nobody reaches it":     {[]edit{noProxy, noDirect, traffic(30, 0, 3)}, "critical WebhookUnreachable/timeout"},
		"one failed call":                     {[]edit{traffic(30, 0, 1)}, ""},
		"a few among thousands":               {[]edit{traffic(30, 5000, 3)}, ""},
		"a tenth fails":                       {[]edit{traffic(60, 90, 10), traffic(30, 9, 0)}, failing},
		"all failed, then recovered":          {[]edit{traffic(60, 0, 100), traffic(30, 5, 0)}, ""},
		"failures outside the window":         {[]edit{traffic(400, 0, 100)}, ""},
		"failures of a fault that was mended": {[]edit{longAgo, traffic(30, 0, 100), event("EOF")}, ""},
		"Events alone, while probes pass":     {[]edit{event("EOF")}, "warning WebhookCallsFailing/call_failed"},
		"Events of a finished rollout":        {[]edit{event(`no endpoints available for service "hook"`)}, ""},
		"Events, and answered calls since":    {[]edit{event("EOF"), traffic(30, 1, 0)}, ""},
		"Events of a tunnel that is back":     {[]edit{event("No agent available"), func(o *observation) { o.complaint.count = 1 }}, ""},
		"served by the API server itself": {[]edit{func(o *observation) {
			o.hook.CABundle, o.backend.Target = nil, facts.Target{Namespace: "default", Service: "kubernetes"}
		}}, ""},
		"a slow dry run":                       {[]edit{func(o *observation) { o.review = &review{duration: 6 * time.Second} }}, "warning WebhookSlow/near_timeout"},
		"a slow dry run, and quick real calls": {[]edit{traffic(30, 9, 0), func(o *observation) { o.review = &review{duration: 6 * time.Second} }}, ""},
	} {
		t.Run(name, func(t *testing.T) {
			o := healthy(now)
			for _, edit := range test.edits {
				edit(o)
			}
			findingtest.Expect(t, judge([]*observation{o}, o.cluster, 5*time.Minute), test.want)
		})
	}
}

func TestHooksOfOneServerShareItsOpenConnections(t *testing.T) {
	called, uncalled := healthy(time.Now()), healthy(time.Now())
	uncalled.hook.Kind = facts.Mutating
	called.dryRun.answered = true
	for _, o := range []*observation{called, uncalled} {
		o.probes[0].viaAPIServer.failure, o.history.probedHealthy, o.hook.Admission = "i/o timeout", true, &facts.Admission{}
	}
	findingtest.Expect(t, judge([]*observation{called, uncalled}, called.cluster, time.Minute), "warning WebhookBlockedFromAPIServer/timeout", "will start the outage")
}

func TestOnlyAServerThatIsBehindIsToldToRestart(t *testing.T) {
	for age, want := range map[time.Duration]string{-pkitest.Day: "Do not restart", -time.Minute: "restart the pods if they do not reload it"} {
		o := healthy(time.Now())
		o.hook.CABundle = pkitest.PEM(pkitest.NewCA("ca", pkitest.Valid(age, pkitest.Year)))
		findingtest.Expect(t, judge([]*observation{o}, o.cluster, time.Minute), "critical WebhookUntrusted/ca_bundle_mismatch", want)
	}
}
