package e2e

import (
	"fmt"
	"net/http"
	"sync/atomic"
	"testing"
	"time"

	"github.com/blindspotexporter/blindspot-exporter/internal/pki/pkitest"
	"github.com/blindspotexporter/blindspot-exporter/test/internal/lab"
)

// TestSoak makes the changes that need no node, and so can come fast. `make soak` runs the long form.
func TestSoak(t *testing.T) {
	l := newLab(t, lab.Options{})
	hook, ca := l.Deploy(&lab.Webhook{Name: "rolling"}), pkitest.NewCA("issuer")
	// The traffic window shrinks with the alerts' waits, which must outlast it for a burst to pass.
	exporter := l.Serve(l.Pods, "--state.configmap=state", "--audit.file="+l.AuditLog, "--interval=2s", "--probe.timeout=4s",
		"--webhook.dry-run", "--webhook.traffic-window=5s", "--web.enable-pprof")
	monitoring := l.Monitor(exporter)
	var denial atomic.Int32
	guard := l.Deploy(&lab.Webhook{Name: "guard", Port: 9443, Handler: denyWith(&denial)})
	l.Deploy(&lab.Webhook{Name: "injector", Port: 9444, Mutating: true, Policy: "Ignore", Match: lab.Rule("pods", "CREATE")})

	l.Soak(map[string]*lab.Exporter{"exporter": exporter}, func(cycle int) {
		hook.AddPod()
		l.Delete(fmt.Sprintf("{apiVersion: v1, kind: Pod, metadata: {namespace: rolling, name: hook-%d}}", cycle))
		namespace := fmt.Sprint("tenant-", cycle)
		l.Namespace(namespace, enforce+"restricted")
		l.Apply(lab.Secret(namespace, "tls", tlsType, lab.TLSData(ca.Issue("tenant"), ca)))
		l.Apply(deployment(namespace, "app", "containers: [{name: a, image: a, securityContext: {"+lab.Restricted+"}}]"))
		l.Apply(lab.Secret("default", "renewed", tlsType, lab.TLSData(ca.Issue("renewed"), ca)))
		churnIssuance(l, ca, namespace)
		// A chart brings its own policy, and a person is denied once. A drain is asked to wait.
		policySpec, bindingSpec, parameter := parameterOf("ConfigMap", namespace)
		policy := admissionPolicy("Validating", namespace, policySpec+`, validations: [{expression: "true"}]`, bindingSpec)
		l.Apply(parameter + "\n---\n" + policy)
		if cycle%5 == 0 {
			denial.Store(http.StatusBadRequest)
			_ = guard.Call()
		}
		denial.Store(http.StatusTooManyRequests)
		awaitFailure(l, guard.Call, "being drained")
		denial.Store(0)
		l.Delete(policy) // well before its parameter, without which it would really be broken
		// The old pod drains, and the API server has a moment to see its connections close.
		time.Sleep(2 * time.Second)
		lab.Check(t, hook.Servers[cycle].Shutdown(t.Context()))
		time.Sleep(time.Second)
		l.Eventually("a real call", hook.Call)
		l.Delete("{apiVersion: v1, kind: Namespace, metadata: {name: " + namespace + "}}")
		l.Delete(parameter)
	})
	monitoring.Only()
}
