package webhook

import (
	"context"
	"fmt"
	"net/http"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/blindspotexporter/blindspot-exporter/internal/facts"
	"github.com/blindspotexporter/blindspot-exporter/internal/finding"
	"github.com/blindspotexporter/blindspot-exporter/internal/parallel"
	"github.com/blindspotexporter/blindspot-exporter/internal/source"
)

// dryRun is what a server-side dry run showed of the API server's own path to a hook: through
// the ClusterIP, any tunnel and the caBundle. The zero value is nothing.
type dryRun struct {
	// request describes what was sent, if anything was.
	request  string
	answered bool
	// failure is the API server's error, if it could not call this hook.
	failure string
	// missingRights would have allowed a request to be sent.
	missingRights string
}

func (d dryRun) conclusive() bool { return d.answered || d.failure != "" }

// dryRunner has the API server call each hook.
type dryRunner struct {
	cluster     *source.Cluster
	concurrency int
	// patience is how long to wait for a hook that the probes have already found at fault.
	patience time.Duration
}

// run fills in the dry run of each admission hook that has endpoints, and declares no side effects.
func (d *dryRunner) run(ctx context.Context, observations []*observation, discovery *discovery, namespaces map[string]facts.Namespace) {
	planner := &planner{cluster: d.cluster, discovery: discovery, rights: newRights(d.cluster), namespaces: namespaces, aggregated: map[string]bool{}}
	for _, o := range observations {
		if o.hook.Kind == facts.APIService {
			planner.aggregated[o.hook.Name] = true
		}
	}
	plans := map[finding.Object]*plan{}
	var planned []*observation
	for _, o := range observations {
		if o.hook.Admission == nil || !o.hook.Admission.DryRunSafe || configurationVerdict(o).reason != "" {
			continue
		}
		var p *plan
		p, o.dryRun.missingRights = planner.plan(ctx, o.hook)
		if p != nil {
			plans[o.hook.Object], planned = p, append(planned, o)
		}
	}
	for i, result := range parallel.Map(d.concurrency, planned, func(o *observation) dryRun { return d.confirm(ctx, o, plans[o.hook.Object]) }) {
		planned[i].dryRun = result
	}
}

// confirm repeats a quick failure that no probe explains. It also repeats the call of a hook that fails
// open, whose failures show only in the API server's metrics, and count from two.
func (d *dryRunner) confirm(ctx context.Context, o *observation, p *plan) dryRun {
	timeout := o.hook.Timeout + d.patience
	if probeVerdict(o).reason != "" {
		timeout = d.patience // all that is left to learn is whether an open connection still serves
	}
	send := func() dryRun {
		refusal, err := d.cluster.DryRun(ctx, facts.DryRun(*p), timeout)
		if err != nil {
			return dryRun{request: p.String()}
		}
		return judgeDryRun(o.hook, o.backend.ServerName, p.String(), refusal)
	}
	// kube-proxy takes a second or so to route to an endpoint that has just become ready.
	const routingDelay = 2 * time.Second
	started := time.Now()
	result := send()
	switch failedQuickly := result.failure != "" && time.Since(started) < d.patience; {
	case failedQuickly && probeVerdict(o).reason == "":
		parallel.Sleep(ctx, routingDelay)
		result = send()
	case o.hook.FailOpen && !result.answered:
		result = send()
	}
	return result
}

// judgeDryRun says what the API server's verdict proves about one of the hooks that the request matched.
func judgeDryRun(hook facts.Hook, serverName, request string, refusal *metav1.Status) dryRun {
	result := dryRun{request: request}
	// A request that gets past a hook proves a call only if it could not have been skipped.
	mustAnswer := !hook.FailOpen && !hook.Admission.Conditional
	if refusal == nil {
		result.answered = mustAnswer
		return result
	}
	says := func(format string) bool { return strings.Contains(refusal.Message, fmt.Sprintf(format, hook.Item)) }
	// Hooks in different configurations may share a name.
	otherServer := strings.Contains(refusal.Message, `Post "https://`) && !strings.Contains(refusal.Message, serverName)
	switch {
	case says("admission webhook %q denied the request"):
		result.answered = true
	case says("failed calling webhook %q") && !otherServer:
		result.failure = refusal.Message
	case refusal.Code == http.StatusUnprocessableEntity && refusal.Reason == metav1.StatusReasonInvalid && !strings.Contains(refusal.Message, "admission webhook"):
		result.answered = mustAnswer && hook.Kind == facts.Mutating // validation comes after mutation
	}
	return result
}
