package e2e

import (
	"cmp"
	"fmt"
	"net/http"
	"os"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/blindspotexporter/blindspot-exporter/internal/pki/pkitest"
	"github.com/blindspotexporter/blindspot-exporter/test/internal/lab"
)

// TestSoak churns a healthy cluster for as long as SOAK says. `make soak` runs the long form.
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

	samples := map[string][]float64{}
	cycles := 0
	for end := time.Now().Add(lab.Must(time.ParseDuration(cmp.Or(os.Getenv("SOAK"), "45s")))); time.Now().Before(end) || cycles < 9; cycles++ {
		hook.AddPod()
		l.Delete(fmt.Sprintf("{apiVersion: v1, kind: Pod, metadata: {namespace: rolling, name: hook-%d}}", cycles))
		namespace := fmt.Sprint("tenant-", cycles)
		l.Namespace(namespace, enforce+"restricted")
		l.Apply(lab.Secret(namespace, "tls", tlsType, lab.TLSData(ca.Issue("tenant"), ca)))
		l.Apply(deployment(namespace, "app", "containers: [{name: a, image: a, securityContext: {"+lab.Restricted+"}}]"))
		l.Apply(lab.Secret("default", "renewed", tlsType, lab.TLSData(ca.Issue("renewed"), ca)))
		churnIssuance(l, ca, namespace)
		// A chart brings its own policy, and a person is denied once. A drain is asked to wait.
		policySpec, bindingSpec, parameter := parameterOf("ConfigMap", namespace)
		policy := parameter + "\n---\n" + admissionPolicy("Validating", namespace, policySpec+`, validations: [{expression: "true"}]`, bindingSpec)
		l.Apply(policy)
		if cycles%5 == 0 {
			denial.Store(http.StatusBadRequest)
			_ = guard.Call()
		}
		denial.Store(http.StatusTooManyRequests)
		awaitFailure(l, guard.Call, "being drained")
		denial.Store(0)
		// The old pod drains, and the API server has a moment to see its connections close.
		time.Sleep(2 * time.Second)
		lab.Check(t, hook.Servers[cycles].Shutdown(t.Context()))
		time.Sleep(time.Second)
		l.Eventually("a real call", hook.Call)
		l.Delete("{apiVersion: v1, kind: Namespace, metadata: {name: " + namespace + "}}")
		l.Delete(policy)
		for range 2 { // two collections empty the pools, so that the next goal is twice what is live
			exporter.Get("/debug/pprof/heap?gc=1")
		}
		_, scrape := exporter.Get("/metrics")
		samples["series"] = append(samples["series"], float64(strings.Count(scrape, "\nblindspot_")))
		for _, name := range []string{"go_memstats_next_gc_bytes", "go_goroutines", "process_open_fds"} {
			value, _ := exporter.Metric(name)
			samples[name] = append(samples[name], value)
		}
	}
	monitoring.Only()

	// The first third is the warm-up. A round that is under way only adds to a sample, while a leak raises the least too.
	// Scrapes keep one or two compressors of 1.2 MB in a pool, and the heap's goal is twice what is live.
	for name, slack := range map[string]float64{"go_memstats_next_gc_bytes": 3 << 20, "go_goroutines": 8, "process_open_fds": 4, "series": 25} {
		middle, last := slices.Min(samples[name][cycles/3:2*cycles/3]), slices.Min(samples[name][2*cycles/3:])
		t.Logf("%s over %d cycles: %.0f, then %.0f", name, cycles, middle, last)
		if middle == 0 || last > middle+slack {
			t.Errorf("%s grows", name)
		}
	}
}
