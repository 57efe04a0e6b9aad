package e2e

import (
	"cmp"
	"crypto/tls"
	"crypto/x509"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"net/http"
	"regexp"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/blindspotexporter/blindspot-exporter/internal/pki/pkitest"
	"github.com/blindspotexporter/blindspot-exporter/test/internal/lab"
)

func inNamespaces(names string) string {
	return ", namespaceSelector: {matchExpressions: [{key: kubernetes.io/metadata.name, operator: In, values: [" + names + "]}]}"
}

func deployment(namespace, app, podSpec string) string {
	return lab.Deployment(namespace, app, 1, cmp.Or(podSpec, "containers: [{name: main, image: app}]"))
}

func createPod(l *lab.Lab, namespace string) func() error {
	pod := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Name: "new", Labels: map[string]string{"app": "hook"}}, Spec: corev1.PodSpec{Containers: []corev1.Container{{Name: "a", Image: "a"}}}}
	return func() error {
		_, err := l.Admin.CoreV1().Pods(namespace).Create(l.T.Context(), pod, metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}})
		return err
	}
}

// TestWebhookReach covers faults whose harm reaches beyond the hook's own requests.
func TestWebhookReach(t *testing.T) {
	l := newLab(t, lab.Options{})
	shared := l.Serve(l.Pods, only("webhook", "--webhook.traffic-window=20s")...)
	run := func(name string, test func(*lab.Lab, *lab.Exporter)) {
		t.Run(name, func(t *testing.T) { test(l.With(t), shared.With(l.With(t))) })
	}
	losePod := func(l *lab.Lab, w *lab.Webhook) {
		l.Delete("{apiVersion: v1, kind: Pod, metadata: {name: hook-0, namespace: " + w.Name + "}}")
		_ = w.Servers[0].Close() // or the API server would go on using an open connection
	}

	run("deadlock", func(l *lab.Lab, exporter *lab.Exporter) {
		w := l.Deploy(&lab.Webhook{Name: "own", Match: lab.Rule("pods", "CREATE") + inNamespaces("own, default")})
		exporter.Await("warning WebhookDeadlockRisk/blocks_own_pods", `values: ["own", kube-system]`)
		losePod(l, w)
		awaitFailure(l, createPod(l, "own"), "no endpoints available")
		l.Stage(deployment("own", "hook", ""))
		exporter.Await("critical WebhookNoEndpoints/self_deadlock", "failurePolicy: Ignore")
		lab.Check(l.T, exporter.Summary().Quiet("WebhookDeadlockRisk"))

		w.Match = lab.Rule("pods", "CREATE") + inNamespaces("default")
		w.Register()
		l.Eventually("its pods to be let in", createPod(l, "own"))
		w.AddPod()
		exporter.AwaitQuiet()
	})

	run("other deadlocks", func(l *lab.Lab, exporter *lab.Exporter) {
		l.Deploy(&lab.Webhook{Name: "binder", Match: lab.Rule("pods/binding", "CREATE") + inNamespaces("binder")})
		l.Deploy(&lab.Webhook{Name: "system", Match: lab.Rule("pods", "CREATE") + inNamespaces("kube-system")})
		l.Deploy(&lab.Webhook{Name: "opt-in", Match: lab.Rule("pods", "CREATE") + ", objectSelector: {matchLabels: {inject: it}}"})
		var locked []*lab.Webhook
		for _, pair := range [][2]string{{"left", "right"}, {"right", "left"}} {
			locked = append(locked, l.Deploy(&lab.Webhook{Name: pair[0], Match: lab.Rule("pods", "CREATE") + inNamespaces(pair[1])}))
			l.Stage(deployment(pair[0], "hook", ""))
		}
		exporter.Await("warning WebhookDeadlockRisk/blocks_own_pods", "binder.example.com")
		exporter.Await("info WebhookDeadlockRisk/blocks_kube_system", "system.example.com")
		exporter.Await("info WebhookDeadlockRisk/mutual", "left.example.com", "right.example.com")
		lab.Check(l.T, exporter.Summary().Quiet("opt-in"))
		losePod(l, locked[0])
		losePod(l, locked[1])
		awaitFailure(l, createPod(l, "left"), "no endpoints available")
		exporter.Await("critical WebhookNoEndpoints/mutual_deadlock")
	})

	run("a hanging hook on leases", func(l *lab.Lab, exporter *lab.Exporter) {
		w := l.Deploy(&lab.Webhook{Name: "wildcard", Port: 9201, Policy: "Ignore", Timeout: 10,
			Match: `rules: [{apiGroups: ["*"], apiVersions: ["*"], resources: ["*"], operations: [UPDATE]}]` + inNamespaces("kube-system")})
		leader := l.Start(l.Control, "kube-controller-manager", "--kubeconfig="+l.Kubeconfig, "--secure-port=0", "--controllers=ttl")
		l.Eventually("a leader", func() error {
			return lab.Expect(strings.Contains(strings.ToLower(leader.Log()), "successfully acquired lease"), "not yet")
		})
		fix := l.Pods.Firewall("input", "tcp dport 9201 drop")
		l.Eventually("leadership to be lost", func() error { return lab.Expect(leader.Exited(), "it still runs") })
		exporter.Await("critical WebhookUnreachable/timeout_blocks_leases", w.HookName())
		fix()
		exporter.AwaitQuiet(w.HookName())
	})

	run("conversion", func(l *lab.Lab, exporter *lab.Exporter) {
		var rejects atomic.Bool
		w := l.Backend(&lab.Webhook{Name: "converter", Replicas: -1, Handler: atAdmit(func(w http.ResponseWriter, r *http.Request) {
			var review apiextensionsv1.ConversionReview
			_ = json.NewDecoder(r.Body).Decode(&review)
			review.Response = &apiextensionsv1.ConversionResponse{UID: review.Request.UID, ConvertedObjects: review.Request.Objects, Result: metav1.Status{Status: "Success"}}
			for i, object := range review.Request.Objects {
				review.Response.ConvertedObjects[i].Raw = regexp.MustCompile(`"apiVersion":"[^"]+"`).ReplaceAll(object.Raw, fmt.Appendf(nil, `"apiVersion":%q`, review.Request.DesiredAPIVersion))
			}
			if rejects.Load() {
				review.Response.Result.Status = "Failure"
			}
			w.Header().Set("Content-Type", "application/json")
			_ = json.NewEncoder(w).Encode(review)
		})})
		const version = "served: true, schema: {openAPIV3Schema: {type: object}}"
		definition := func(more string) string {
			return `{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {name: widgets.example.com},
				spec: {group: example.com, scope: Cluster, names: {plural: widgets, kind: Widget}, versions: [{name: v1, storage: true, ` + version + "}" + more + "}}"
		}
		l.Apply(definition("]"))
		l.Eventually("a widget", func() error { return l.TryApply("{apiVersion: example.com/v1, kind: Widget, metadata: {name: one}}") })
		l.Stage(definition(", {name: v2, storage: false, " + version + `}], conversion: {strategy: Webhook, webhook: {conversionReviewVersions: [v1],
			clientConfig: {service: {namespace: converter, name: hook, path: /admit}, caBundle: ` + base64.StdEncoding.EncodeToString(pkitest.PEM(w.CA)) + "}}}"))
		read := func() error {
			return l.Admin.RESTClient().Get().AbsPath("/apis/example.com/v2/widgets/one").MaxRetries(0).Do(l.T.Context()).Error()
		}
		awaitFailure(l, read, "conversion webhook for example.com/v1, Kind=Widget failed")
		exporter.Await("critical WebhookNoEndpoints", "CustomResourceDefinition widgets.example.com", "garbage collection")

		w.AddPod()
		l.Eventually("conversion to work", read)
		exporter.AwaitQuiet("widgets")
		rejects.Store(true)
		keepCalling(l, read)
		exporter.Await("critical WebhookCallsFailing", "widgets", "some")
		rejects.Store(false)
		exporter.AwaitQuiet("widgets")

		setPath := func(path string) {
			l.Kubectl("patch", "crd", "widgets.example.com", "--type=merge",
				`--patch={"spec": {"conversion": {"webhook": {"clientConfig": {"service": {"path": "`+path+`"}}}}}}`)
		}
		setPath("/convert")
		awaitFailure(l, read, "could not find the requested resource")
		summary, _ := l.RunCheck(l.Pods, only("webhook")...)
		lab.Check(l.T, summary.Has("critical WebhookBadResponse/path_not_found", "widgets.example.com", "at /convert"))
		exporter.Await("critical", "widgets")
		setPath("/admit")
		l.Eventually("conversion to work", read)
		exporter.AwaitQuiet("widgets")
	})

	run("aggregated API", func(l *lab.Lab, exporter *lab.Exporter) {
		l.Stage(`{apiVersion: apiregistration.k8s.io/v1, kind: APIService, metadata: {name: v1beta1.metrics.example.com}, spec: {group: metrics.example.com, version: v1beta1,
			groupPriorityMinimum: 100, versionPriority: 100, insecureSkipTLSVerify: true, service: {namespace: metrics, name: hook}}}`)
		exporter.Await("critical APIServiceUnavailable/service_missing")
		l.Namespace("unrelated")
		l.Delete("{apiVersion: v1, kind: Namespace, metadata: {name: unrelated}}")
		exporter.Await("APIServiceUnavailable", "NamespaceStuckTerminating on Namespace unrelated")
		summary, _ := l.RunCheck(l.Pods, only("webhook", "--ignore=APIService*")...)
		lab.Check(l.T, cmp.Or(exporter.Summary().Quiet("NamespaceStuckTerminating/"), summary.Has("warning NamespaceStuckTerminating/discovery_failure")))

		mux := http.NewServeMux()
		mux.HandleFunc("/apis/metrics.example.com/v1beta1", func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Content-Type", "application/json")
			fmt.Fprint(w, `{"kind": "APIResourceList", "apiVersion": "v1", "groupVersion": "metrics.example.com/v1beta1", "resources": []}`)
		})
		l.Backend(&lab.Webhook{Name: "metrics", Handler: mux})
		exporter.AwaitQuiet("APIService")
	})
}

func TestHangingHooksExhaustTheDeadline(t *testing.T) {
	l := newLab(t, lab.Options{})
	l.Deploy(&lab.Webhook{Name: "policy", Match: lab.Rule("pods", "CREATE") + inNamespaces("default")})
	var hooks []*lab.Webhook
	for _, name := range []string{"mesh", "tracing"} {
		hooks = append(hooks, l.Deploy(&lab.Webhook{Name: name, Port: 9301, Mutating: true, Policy: "Ignore", Timeout: 30, Match: lab.Rule("pods", "CREATE") + inNamespaces("default")}))
	}
	l.Pods.Firewall("input", "tcp dport 9301 drop")
	exporter := l.Serve(l.Pods, only("webhook")...)
	exporter.Await("critical WebhookSlow/timeout_budget_exceeded", "1m0s in all", "mesh.example.com (30s), tracing.example.com (30s)")
	awaitFailure(l, createPod(l, "default"), "request did not complete within")

	for _, w := range hooks {
		w.Timeout = 1
		w.Register()
	}
	exporter.AwaitQuiet("timeout_budget_exceeded")
	l.Eventually("pods to be created", createPod(l, "default"))
}

func TestAggregatedAPIWithoutAFrontProxy(t *testing.T) {
	l := newLab(t, lab.Options{})
	frontProxy := pkitest.NewCA("front-proxy-ca")
	w := l.Backend(&lab.Webhook{Name: "metrics"})
	_ = w.Servers[0].Close()
	// Like any delegating server, it takes a caller without the front proxy's certificate for anonymous.
	config := &tls.Config{Certificates: []tls.Certificate{*w.Certificate.Load()}, ClientAuth: tls.VerifyClientCertIfGiven, ClientCAs: x509.NewCertPool()}
	config.ClientCAs.AddCert(frontProxy.Certificate)
	server := &http.Server{ReadHeaderTimeout: time.Minute, Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch w.Header().Set("Content-Type", "application/json"); {
		case len(r.TLS.VerifiedChains) == 0:
			w.WriteHeader(http.StatusForbidden)
		case r.URL.Path == "/apis/metrics.example.com/v1":
			fmt.Fprint(w, `{"kind": "APIResourceList", "apiVersion": "v1", "groupVersion": "metrics.example.com/v1", "resources": []}`)
		default:
			w.WriteHeader(http.StatusNotFound)
		}
	})}
	listener := tls.NewListener(l.Pods.Listen(w.Addresses[0]), config)
	go func() { _ = server.Serve(listener) }()
	defer server.Close()
	l.Apply(`{apiVersion: apiregistration.k8s.io/v1, kind: APIService, metadata: {name: v1.metrics.example.com}, spec: {group: metrics.example.com, version: v1,
		groupPriorityMinimum: 100, versionPriority: 100, insecureSkipTLSVerify: true, service: {namespace: metrics, name: hook}}}`)
	read := func() error {
		return l.Admin.RESTClient().Get().AbsPath("/apis/metrics.example.com/v1").MaxRetries(0).Do(t.Context()).Error()
	}
	exporter := l.Serve(l.Pods, only("webhook")...)
	found := exporter.Await("critical APIServiceUnavailable/front_proxy", "--requestheader-client-ca-file", "--proxy-client-cert-file")
	lab.Check(t, cmp.Or(lab.ErrorContains(read(), "unable to handle"), lab.Expect(!strings.Contains(found.Fix, "delete"), "%s", found.Fix)))

	client := frontProxy.Issue("front-proxy-client")
	l.APIServer.Stop(syscall.SIGKILL)
	l.StartAPIServer("6443", "--requestheader-client-ca-file="+l.Write("front-proxy-ca.crt", pkitest.PEM(frontProxy)),
		"--requestheader-allowed-names=front-proxy-client", "--requestheader-username-headers=X-Remote-User",
		"--requestheader-group-headers=X-Remote-Group", "--requestheader-extra-headers-prefix=X-Remote-Extra-",
		"--proxy-client-cert-file="+l.Write("front-proxy.crt", pkitest.PEM(client)), "--proxy-client-key-file="+l.Write("front-proxy.key", client.KeyPEM()))
	l.Eventually("the API to answer", read)
	exporter.AwaitQuiet()
}
