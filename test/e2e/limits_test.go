package e2e

import (
	"math"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/blindspotexporter/blindspot-exporter/internal/parallel"
	"github.com/blindspotexporter/blindspot-exporter/internal/pki/pkitest"
	"github.com/blindspotexporter/blindspot-exporter/test/internal/lab"
)

func TestLimits(t *testing.T) {
	l := newLab(t, lab.Options{NoControllers: true})

	t.Run("the container's memory", func(t *testing.T) {
		// A /proc of its own leads it to a cgroup that the test wrote, whichever version the machine has.
		l.Write("proc/self/cgroup", []byte("0::/\n"))
		l.Write("proc/self/mountinfo", []byte("30 20 0:26 / "+l.Dir+"/cgroup rw - cgroup2 cgroup2 rw\n"))
		for _, test := range []struct {
			limit, variable string
			want            float64
		}{
			{"262144000", "", 200 << 20},
			{"262144000", "GOMEMLIMIT=90MiB", 90 << 20},
			{"max", "", math.MaxInt64},
		} {
			l.Write("cgroup/memory.max", []byte(test.limit+"\n"))
			address := "127.0.0.1:" + l.Port()
			l.With(t).Attach(l.Node, address, "unshare", "--mount", "sh", "-c",
				"mount --bind proc /proc && exec env -u GOMEMLIMIT "+test.variable+" blindspot-exporter --no-cluster --web.listen-address="+address,
			).AwaitMetric(test.want, "go_gc_gomemlimit_bytes")
		}
	})

	t.Run("the series limit keeps the worst, and counts the rest", func(t *testing.T) {
		l := l.With(t)
		// In each pair the healthy one comes first by name.
		l.Deploy(&lab.Webhook{Name: "a-healthy"})
		l.Deploy(&lab.Webhook{Name: "z-broken", Replicas: -1})
		l.Apply(lab.Secret("default", "a-healthy", tlsType, lab.TLSData(l.CA.Issue("a"))))
		l.Apply(lab.Secret("default", "z-broken", tlsType, lab.TLSData(l.CA.Issue("z", pkitest.Valid(-year, -day)))))
		l.Apply(deployment("z-broken", "app", "containers: [{name: a, image: a}]"))
		l.Namespace("z-broken", enforce+"restricted")
		burst, loop := l.As("default", "a-healthy").CoreV1().Nodes(), l.As("default", "z-broken").CoreV1().Nodes()
		for range 40 {
			_, _ = burst.Get(t.Context(), lab.NodeName, metav1.GetOptions{})
		}
		go func() {
			for parallel.Sleep(t.Context(), time.Second) {
				_, _ = loop.Get(t.Context(), lab.NodeName, metav1.GetOptions{})
			}
		}()
		exporter := l.Serve(l.Pods, "--metrics.series-limit=1", "--audit.file="+l.AuditLog, "--rbac.loop-duration=4s")
		exporter.Await("RBACDenialLoop")
		for _, family := range []string{
			"blindspot_finding", "blindspot_webhook_endpoints_ready", notAfter, "blindspot_podsecurity_enforced_level_info", "blindspot_rbac_denials_total",
		} {
			_, all := exporter.Metric(family)
			_, worst := exporter.Metric(family, "z-broken")
			if dropped, _ := exporter.Metric("blindspot_series_dropped", `"`+family+`"`); all != 1 || worst != 1 || dropped == 0 {
				t.Errorf("%s has %d series, %d of the worst object, and %v dropped", family, all, worst, dropped)
			}
		}
	})
}
