package webhook

import (
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/blindspotexporter/blindspot-exporter/internal/facts"
)

func TestNamespaceThatOutlastsItsGrace(t *testing.T) {
	condition := func(kind, message string) string {
		return fmt.Sprintf(`{type: Namespace%s, status: "True", message: %q},`, kind, message)
	}
	remaining := func(resource string) string {
		return condition("ContentRemaining", "Some resources are remaining: "+resource+" has 1 resource instances")
	}
	held := remaining("widgets.example.com") + condition("FinalizersRemaining", "Some content has finalizers remaining: example.com/clean in 1 resource instances")
	const empty = `{type: NamespaceContentRemaining, status: "False"}`
	for name, test := range map[string]struct {
		finalizers, conditions string
		grace                  time.Duration
		cause, mention         string
	}{
		"a finalizer on an object": {"", held, 10 * time.Minute, "finalizers_remaining", "kubectl get widgets.example.com -n shop"},
		"its own finalizer":        {"example.com/tenant", empty, 10 * time.Minute, "namespace_finalizer", "example.com/tenant"},
		"pods that do not stop":    {"", remaining("pods."), time.Hour, "content_remaining", "kubectl get pods -n shop"},
		"no controller at work":    {"", "", 10 * time.Minute, "unexplained", "kube-controller-manager"},
	} {
		t.Run(name, func(t *testing.T) {
			inWorld(t, func(w *world) {
				w.Apply(fmt.Sprintf(`{apiVersion: v1, kind: Namespace, metadata: {name: shop, deletionTimestamp: %q, finalizers: [%s]},
					status: {conditions: [%s]}}`, ago(test.grace-10*time.Second), test.finalizers, test.conditions))
				w.expect("")
				w.expect("warning NamespaceStuckTerminating/"+test.cause, test.mention)
			})
		})
	}
}

func TestBrokenDiscoveryHidesNoOtherReasonWhyANamespaceStays(t *testing.T) {
	stage := func(w *world, conditions string) {
		w.Apply(apiService("nowhere", "False", ""), fmt.Sprintf(`{apiVersion: v1, kind: Namespace, metadata: {name: shop, deletionTimestamp: %q},
			status: {conditions: [{type: NamespaceDeletionDiscoveryFailure, status: "True",
			message: "unable to retrieve the complete list of server APIs: example.com/v1: stale"}, %s]}}`, ago(time.Hour), conditions))
	}
	const unavailable = "critical APIServiceUnavailable/service_missing"
	scenarios(t, map[string]func(*world){
		"a finalizer": func(w *world) {
			stage(w, `{type: NamespaceContentRemaining, status: "True", message: "widgets.example.org has 1 resource instances"},
				{type: NamespaceFinalizersRemaining, status: "True", message: "example.org/clean in 1 resource instances"}`)
			w.expect(unavailable+"; warning NamespaceStuckTerminating/finalizers_remaining", "example.org/clean", "server APIs")
		},
		"a webhook": func(w *world) {
			w.Apply(backend("policy", 0))
			stage(w, fmt.Sprintf(`{type: NamespaceDeletionContentFailure, status: "True", message: %q}`, callError("no endpoints available")))
			w.expect(unavailable+"; critical WebhookNoEndpoints/no_endpoints", "it matches fail. This also causes NamespaceStuckTerminating")
		},
	})
}

func TestPatchThatDoesNotFit(t *testing.T) {
	inWorld(t, func(w *world) {
		w.Apply(mutating(w.hook("policy", onPods+failsOpen)), fmt.Sprintf(`{apiVersion: apps/v1, kind: ReplicaSet, metadata: {namespace: default, name: web},
			spec: {replicas: 1}, status: {conditions: [{type: ReplicaFailure, status: "True", lastTransitionTime: %q, message: %q}]}}`,
			ago(time.Minute), `Internal error occurred: add operation does not apply: doc is missing path: "/spec/volumes/0": missing value`))
		w.expect("critical AdmissionBlocked/patch_failed", "/spec/volumes/0", "These match the pod: "+hookName, "correct the webhook")
	})
}

func TestSlowCallsThatTheMeanHides(t *testing.T) {
	for slowCalls, want := range map[float64]string{0: "", 1: "", 5: "warning WebhookSlow/slow_tail"} {
		inWorld(t, func(w *world) {
			w.calls(100, 0)
			w.count(facts.Seconds, 9*slowCalls+0.02*(100-slowCalls))
			for bound, calls := range map[float64]float64{0.005: 0, 0.025: 100 - slowCalls, 2.5: 100 - slowCalls, 10: 100} {
				w.counters[facts.Counter{Measure: facts.CallsWithin, Kind: facts.Validating, Name: hookName, Bound: bound}] = calls
			}
			if result := w.expect(want); want != "" {
				result.Expect(want, "5 of its last 100 real calls took about 9.1s")
			}
		})
	}
}

func TestDeadlockOnEssentialRequests(t *testing.T) {
	rule := func(group, resource string) string {
		return fmt.Sprintf(`rules: [{apiGroups: [%q], apiVersions: ["*"], resources: [%s], operations: [CREATE, UPDATE]}]`, group, resource)
	}
	unless := func(expression string) string {
		return fmt.Sprintf(", matchConditions: [{name: a, expression: %q}]", expression)
	}
	const risk = "warning WebhookDeadlockRisk/"
	leases := rule("coordination.k8s.io", "leases")
	for match, want := range map[string]string{
		leases:                            risk + "blocks_leases",
		rule("", "nodes"):                 risk + "blocks_nodes",
		rule("", "serviceaccounts/token"): risk + "blocks_tokens",
		rule("authentication.k8s.io", "tokenreviews"):             risk + "blocks_reviews",
		rule("certificates.k8s.io", "certificatesigningrequests"): risk + "blocks_csrs",

		leases + failsOpen:              "",
		leases + inNamespace("default"): "",
		leases + unless("!request.userInfo.username.startsWith('system:')"):           "",
		onPods + inNamespace("policy") + unless("request.namespace != 'policy'"):      "",
		onPods + inNamespace("policy") + unless("request.namespace != 'kube-system'"): risk + "blocks_own_pods",
		onPods + inNamespace("policy") + unless("!object.spec.hostNetwork"):           "info WebhookDeadlockRisk/blocks_own_pods",
	} {
		inWorld(t, func(w *world) {
			w.Apply(w.hook("policy", match))
			w.expect(want)
		})
	}
}

func TestServicesThatTheAPIServerMayNotRouteTo(t *testing.T) {
	inWorld(t, func(w *world) {
		w.Apply(strings.Replace(backend("policy", 1), clusterIP, "None", 1))
		w.expectGap(w.expect("", "is headless"), "service-routing/not_probeable")
		w.dryRunsGet(`cannot route to service with ClusterIP "None"`, facts.FailedClosed)
		w.runner = nil
		w.expect("critical WebhookBlockedFromAPIServer/service_type", "has a ClusterIP")
	})
}

func TestPodsThatAnInjectorMissed(t *testing.T) {
	const owners = `{apiVersion: apps/v1, kind: Deployment, metadata: {namespace: default, name: web}}
---
{apiVersion: apps/v1, kind: ReplicaSet, metadata: {namespace: default, name: web-1,
	ownerReferences: [{apiVersion: apps/v1, kind: Deployment, name: web, uid: a, controller: true}]}}`
	const plain, meshed = "{name: app}", "{name: app}, {name: proxy}"
	pod := func(name, containers string, age time.Duration) string {
		return fmt.Sprintf(`{apiVersion: v1, kind: Pod, spec: {containers: [%s]}, status: {phase: Running}, metadata: {namespace: default, name: %s,
			creationTimestamp: %q, ownerReferences: [{apiVersion: apps/v1, kind: ReplicaSet, name: web-1, uid: a, controller: true}]}}`, containers, name, ago(age))
	}
	inject := func(w *world) {
		w.Delete(w.hook("policy", onConfigMaps))
		w.Apply(mutating(w.hook("policy", onPods+failsOpen)), owners)
	}
	duringOutage := func(w *world, pod func() string) {
		inject(w)
		w.Apply(backend("policy", 0))
		w.round()
		w.Apply(pod())
		w.expect("warning WebhookNoEndpoints/no_endpoints")
		w.Apply(backend("policy", 1))
	}
	scenarios(t, map[string]func(*world){
		"it lacks what an older sibling got": func(w *world) {
			inject(w)
			w.Apply(pod("old", meshed, time.Hour), pod("new", plain, time.Minute))
			w.expect("warning WebhookMissedPods/mutation_missing", "default/new", "container proxy", "kubectl rollout restart deployment web -n default")
			w.Delete(pod("new", plain, 0))
			w.expect("")
		},
		"it is older than the injector": func(w *world) {
			inject(w)
			w.Apply(pod("old", plain, time.Hour), pod("new", meshed, time.Minute))
			w.expect("")
		},
		"timing alone": func(w *world) {
			duringOutage(w, func() string { return pod("new", plain, 0) })
			w.expect("info WebhookMissedPods/admitted_during_outage", "default/new")
			w.Apply(pod("newer", meshed, -time.Second))
			w.expect("warning WebhookMissedPods/mutation_missing", "default/new")
		},
		"the audit log shows that it was skipped": func(w *world) {
			duringOutage(w, func() string {
				w.audit.Send(facts.AuditEvent{Time: time.Now(), Code: http.StatusCreated, FailedOpen: []string{hookName},
					Access: facts.Access{Verb: "create", Resource: "pods", Namespace: "default"}})
				return pod("new", plain, 0)
			})
			w.expect("warning WebhookMissedPods/skipped", "default/new")
			w.Delete(pod("new", plain, 0))
			w.Apply(pod("replacement", meshed, w.config.Interval*2-time.Second))
			w.expect("info WebhookMissedPods/admitted_during_outage")
		},
	})
}
