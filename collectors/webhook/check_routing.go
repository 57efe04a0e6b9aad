package webhook

import (
	"fmt"
	"net"
	"strconv"
	"strings"

	"github.com/blindspotexporter/blindspot-exporter/internal/facts"
	"github.com/blindspotexporter/blindspot-exporter/internal/finding"
	"github.com/blindspotexporter/blindspot-exporter/internal/text"
)

const serviceRouting = "service_routing"

// serviceRouting explains calls that fail while every pod answers. The probes dial
// pods, and the API server dials the ClusterIP, so that is the one hop that they skip.
func (o *observation) serviceRouting(quote string, failing calls) verdict {
	if o.backend.ClusterIP == "" || !o.probes.allAnswer() {
		return verdict{}
	}
	cause := facts.ConnectionCause(quote)
	podsReached := o.probes.all(probe.answersAPIServer)
	dialFailed := strings.Contains(quote, "dial tcp")
	// A timeout does not say how far the call got, but a handler that answers a review at once is not to blame.
	neverArrived := cause == finding.CauseTimeout && !dialFailed && o.review.answered() && !slow(o.review.duration, o.hook)
	if podsReached && (o.dialedClusterIP(quote) || neverArrived) {
		v := o.clusterIPBlocked()
		if o.dryRun.failure == "" && !o.cluster.oneRound && o.history.failingPeriods() < 2 {
			v.reason = finding.WebhookCallsFailing // whose alert waits out a burst, such as a rollout's
		}
		return v
	}
	unexplained := quote == "" || cause == finding.CauseTimeout && !dialFailed
	if !unexplained || failing.answered > 0 || o.hook.FailOpen || o.hook.Kind == facts.Conversion && !o.timesOut(cause, failing) {
		return verdict{}
	}
	return verdict{finding.WebhookCallsFailing, serviceRouting, o.routingSuspicion(),
		o.routingFix() + "\nIf the webhook logs these calls, they do arrive, and its handler fails or hangs:" + logsCommand(o, o.probes[0])}
}

func (o *observation) clusterIP() string {
	return net.JoinHostPort(o.backend.ClusterIP, strconv.Itoa(int(o.backend.Port)))
}

func (o *observation) dialedClusterIP(message string) bool {
	return o.backend.ClusterIP != "" && strings.Contains(message, "dial tcp "+o.clusterIP())
}

func (o *observation) clusterIPBlocked() verdict {
	return verdict{finding.WebhookBlockedFromAPIServer, serviceRouting, fmt.Sprintf(
		"The API server reaches the pods of %s, but not its ClusterIP %s: Service routing on the control plane is stale or missing.", o.backend, o.clusterIP()), o.routingFix()}
}

func (o *observation) routingSuspicion() string {
	return fmt.Sprintf("Its pods answer, so the likely cause is Service routing from the control plane to the ClusterIP %s. The next likeliest is its handler.", o.clusterIP())
}

func (o *observation) routingFix() string {
	return fmt.Sprintf("Check that kube-proxy, or the network plugin that replaces it, runs on every control-plane node and has a current rule for %s. "+
		"Where those nodes run none, give the API server --enable-aggregator-routing, so that it dials pods.", o.backend.ClusterIP) +
		text.Command("kubectl", "get", "pods", "-n", "kube-system", "-l", "k8s-app=kube-proxy", "-o", "wide")
}
