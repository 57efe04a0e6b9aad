package cluster

import (
	"cmp"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/blindspotexporter/blindspot-exporter/test/internal/lab"
)

// TestServiceRoutingOnTheControlPlane breaks the one hop that no probe takes: from the API server to a ClusterIP.
func TestServiceRoutingOnTheControlPlane(t *testing.T) {
	c := newCluster(t, "blindspot-exporter", "workload")
	// A dial to a pod that is gone fails after three seconds. Within a shorter timeout, the error would not name the ClusterIP.
	stale := c.Deploy(&lab.Webhook{Name: "stale", Timeout: 5, Match: lab.Rule("configmaps", "CREATE, UPDATE") + ", objectSelector: {matchLabels: {hook: stale}}"})
	c.Eventually("the hook to answer", func() error {
		return c.TryApply("{apiVersion: v1, kind: ConfigMap, metadata: {namespace: stale, name: guarded, labels: {hook: stale}}}")
	})
	objects := func() string {
		return c.Kubectl("get", "configmaps", "-n", "stale", "-o", "jsonpath={.items[*].metadata.resourceVersion}") + c.Kubectl("get", "configmaps", "-o", "name")
	}
	before := objects()

	c.Namespace(lab.ChartNamespace, enforce+"restricted")
	inChart := rollOut(c, "install", "dryRun.enabled=true")
	c.Eventually("the missing rights to be named", func() error {
		return inChart.Summary().Skipped("service-routing/not_configured", "list and patch configmaps")
	})
	inChart = rollOut(c, "upgrade", "dryRun.enabled=true", "dryRun.rules[0].apiGroups={}", "dryRun.rules[0].resources={configmaps}", "dryRun.rules[0].verbs={list,patch}")
	inChart.AwaitMetric(1, "blindspot_webhook_probe_success", stale.HookName(), "dry_run")
	asExporter := c.As(lab.ChartNamespace, lab.Release)
	c.Eventually("the guard to refuse a real write", func() error {
		_, err := asExporter.CoreV1().ConfigMaps("stale").Patch(t.Context(), "guarded", types.MergePatchType, []byte("{}"), metav1.PatchOptions{})
		return lab.ErrorContains(err, "may write only as a dry run")
	})

	// One Service's pods move, and another is new, while the control plane's rules stand still.
	c.StopControlPlaneProxy()
	c.Paste("kubectl rollout restart -n stale deployment/hook", "kubectl rollout status -n stale deployment/hook")
	missing := c.Deploy(&lab.Webhook{Name: "missing"})
	clusterIP := func(w *lab.Webhook) string {
		return "ClusterIP " + c.Kubectl("get", "service", "-n", w.Name, "hook", "-o", "jsonpath={.spec.clusterIP}")
	}
	for _, w := range []*lab.Webhook{stale, missing} {
		c.Eventually("real calls to fail", func() error { return lab.ErrorContains(w.Call(), "failed calling webhook") })
	}
	const blocked = "critical WebhookBlockedFromAPIServer/service_routing"
	inChart.Await(blocked, stale.HookName(), clusterIP(stale), "dry run of patching configmaps stale/guarded", "kube-proxy")
	summary, code := c.RunCheck(c.Laptop)
	lab.Check(t, cmp.Or(summary.Has(blocked, clusterIP(missing), "dry run of creating configmaps", "The same holds for", stale.HookName()),
		lab.Expect(code == 1 && len(summary.Findings) == 1, "exit code %d:%s", code, summary)))

	// Without dry runs, the path is unchecked until real calls fail.
	only := []string{"--collector.disable-defaults", "--collector.webhook"}
	plain, audited := c.Serve(c.Laptop, only...), c.Serve(c.Laptop, append(only, "--audit.file="+c.AuditLog)...)
	lab.Check(t, plain.Summary().Skipped("service-routing/disabled", "--webhook.dry-run", "dryRun.enabled"))
	c.Eventually("real calls to show it", func() error {
		_, _ = missing.Call(), stale.Call()
		return cmp.Or(plain.Summary().Has("critical WebhookCallsFailing/service_routing", "likely cause", clusterIP(missing)), audited.Summary().Has(blocked, clusterIP(stale)))
	})

	c.StartControlPlaneProxy()
	c.Eventually("real calls to succeed, and the findings to end", func() error {
		return cmp.Or(stale.Call(), missing.Call(), inChart.Summary().Quiet(), plain.Summary().Quiet(), audited.Summary().Quiet())
	})
	lab.Check(t, lab.Expect(objects() == before, "a dry run stored something: %s, then %s", before, objects()))
}
