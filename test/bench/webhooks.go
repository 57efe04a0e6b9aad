package main

import (
	"fmt"
	"net/http"
	"strconv"
	"sync/atomic"
	"syscall"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/blindspotexporter/blindspot-exporter/internal/parallel"
	"github.com/blindspotexporter/blindspot-exporter/test/internal/lab"
)

// defaults undoes the lab's short timings.
func defaults(more ...string) []string {
	return append([]string{"--interval=30s", "--probe.timeout=4s"}, more...)
}

func deployWebhooks(l *lab.Lab, n int, port func(i int) int) []*lab.Webhook {
	return parallel.Map(8, upTo(n), func(i int) *lab.Webhook {
		return l.Deploy(&lab.Webhook{Name: fmt.Sprintf("hook-%d", i), Port: port(i), Headless: true})
	})
}

func benchWebhooks(t lab.T) {
	const hooks, blackHoled, sharing = 200, 50, 20
	l := lab.New(t, lab.Options{})
	flags := defaults("--collector.disable-defaults", "--collector.webhook")
	header("case", "measured")

	var requests atomic.Int32
	shared := l.Backend(&lab.Webhook{Name: "shared", Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		requests.Add(1)
		http.NotFound(w, r)
	})})
	for i := range sharing {
		l.Apply((&lab.Webhook{Name: fmt.Sprintf("shared-%d", i), CA: shared.CA, Client: "service: {namespace: shared, name: hook}"}).Manifest())
	}
	l.Serve(l.Pods, flags...).Stop(syscall.SIGTERM)
	row(fmt.Sprintf("%d hooks on one Service: probes through the API server in a round", sharing), strconv.Itoa(int(requests.Load())))
	lab.Check(t, l.Admin.AdmissionregistrationV1().ValidatingWebhookConfigurations().DeleteCollection(t.Context(), metav1.DeleteOptions{}, metav1.ListOptions{}))

	benchHostileWebhooks(l, flags)

	deployed := deployWebhooks(l, hooks, func(i int) int { return 9000 + i })
	l.Pods.Firewall("input", fmt.Sprintf("tcp dport 9000-%d drop", 9000+blackHoled-1))
	exporter := l.Serve(l.Pods, flags...)
	duration, _ := exporter.Metric("blindspot_collector_duration_seconds")
	found, _ := exporter.Metric("blindspot_findings")
	row(fmt.Sprintf("%d hooks, %d black-holed: a round", hooks, blackHoled), fmt.Sprintf("%.1f s, %.0f findings", duration, found))

	victim, staged, peak := deployed[100], time.Now(), 0
	l.Node.Firewall("forward", fmt.Sprintf("tcp dport %d drop", victim.Port))
	l.Eventually("the new fault", func() error {
		peak = max(peak, exporter.Descriptors())
		return exporter.Summary().Has(victim.HookName())
	})
	row("a new fault just after a round, until its finding", seconds(time.Since(staged)))
	row("most open descriptors meanwhile", strconv.Itoa(peak))
}

func benchHostileWebhooks(l *lab.Lab, flags []string) {
	chunk := make([]byte, 1<<20)
	for _, hostile := range []struct {
		name    string
		handler http.HandlerFunc
	}{
		{"is healthy", lab.Admit(nil).ServeHTTP},
		{"streams for ever", func(w http.ResponseWriter, r *http.Request) {
			for parallel.Sleep(r.Context(), 10*time.Millisecond) {
				_, _ = w.Write(chunk[:10])
				_ = http.NewResponseController(w).Flush()
			}
		}},
		{"redirects to itself", func(w http.ResponseWriter, r *http.Request) {
			http.Redirect(w, r, r.URL.Path, http.StatusTemporaryRedirect)
		}},
		{"answers 1 GiB", func(w http.ResponseWriter, _ *http.Request) {
			for range 1024 {
				_, _ = w.Write(chunk)
			}
		}},
	} {
		t := &lab.Standalone{}
		l := l.With(t)
		l.Deploy(&lab.Webhook{Name: "hostile", Timeout: 10, Handler: hostile.handler})
		exporter := l.Serve(l.Pods, append(flags, "--webhook.dry-run")...)
		duration, _ := exporter.Metric("blindspot_collector_duration_seconds")
		verdict := "no finding"
		if f, err := exporter.Summary().Find(); err == nil {
			verdict = string(f.Cause)
		}
		row("a hook with a 10 s timeout that "+hostile.name, fmt.Sprintf("%.1f s, peak RSS %s, %s", duration, mebibytes(exporter.Memory("VmHWM")), verdict))
		t.Close()
	}
}
