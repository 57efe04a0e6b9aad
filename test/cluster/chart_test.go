package cluster

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/blindspotexporter/blindspot-exporter/internal/pki/pkitest"
	"github.com/blindspotexporter/blindspot-exporter/test/internal/lab"
)

const fast = "extraArgs={--interval=1s,--probe.timeout=1s}"

func applyOperatorCRDs(c *lab.Cluster, names ...string) {
	for _, name := range names {
		c.Apply(string(lab.Must(os.ReadFile(filepath.Join(os.Getenv("TOOLS"), "crds", "monitoring.coreos.com_"+name+".yaml")))))
		c.Eventually("the CRD of "+name, func() error {
			return c.Admin.RESTClient().Get().AbsPath("/apis/monitoring.coreos.com/v1", name).Do(c.T.Context()).Error()
		})
	}
}

// rollOut runs a Helm command, and returns the Deployment's one pod once it is that release's.
func rollOut(c *lab.Cluster, command string, values ...string) *lab.Exporter {
	c.T.Helper()
	c.Helm(command, append(values, fast)...)
	c.Kubectl("rollout", "status", "--timeout=90s", "-n", lab.ChartNamespace, "deployment/"+lab.Release)
	return c.Exporters("cluster", 1)[0]
}

func TestChartProfilesAndOptions(t *testing.T) {
	c := newCluster(t, "blindspot-exporter")
	c.Namespace(lab.ChartNamespace, enforce+"restricted")
	// It must come up on a cluster whose injector and metrics API are both broken.
	c.Lab.Deploy(&lab.Webhook{Name: "injector", Mutating: true, Replicas: -1, Match: lab.Rule("pods", "CREATE") +
		`, objectSelector: {matchExpressions: [{key: sidecar.istio.io/inject, operator: NotIn, values: ["false"]}]}`})
	c.Apply(`{apiVersion: apiregistration.k8s.io/v1, kind: APIService, metadata: {name: v1beta1.metrics.k8s.io}, spec: {group: metrics.k8s.io, version: v1beta1,
		groupPriorityMinimum: 100, versionPriority: 100, insecureSkipTLSVerify: true, service: {namespace: default, name: gone}}}`)
	c.Namespace("team")
	c.Apply(lab.Secret("team", "old", "kubernetes.io/tls", lab.TLSData(c.CA.Issue("old", pkitest.Valid(-pkitest.Year, -pkitest.Day)))))
	get := func(resource string) string {
		body, _ := c.Admin.RESTClient().Get().AbsPath("/apis/monitoring.coreos.com/v1/namespaces", lab.ChartNamespace, resource, lab.Release).DoRaw(t.Context())
		return string(body)
	}

	// Some agents bring the ServiceMonitor CRD alone.
	applyOperatorCRDs(c, "servicemonitors")
	minimal := rollOut(c, "install", "profile=minimal")
	minimal.Await("WebhookNoEndpoints")
	summary := minimal.Summary()
	lab.Check(t, cmp.Or(summary.Has("APIServiceUnavailable"), summary.Quiet("team/old"), summary.Skipped("secrets/disabled"),
		lab.Expect(strings.Contains(get("servicemonitors"), "honorLabels"), "there is no ServiceMonitor")))
	if rules := fmt.Sprint(grantedTo(c, lab.Release)); strings.Contains(rules, "secrets") || strings.Contains(rules, "proxy") {
		t.Errorf("minimal grants %s", rules)
	}

	applyOperatorCRDs(c, "prometheuses", "prometheusrules", "podmonitors")
	c.Apply(`{apiVersion: monitoring.coreos.com/v1, kind: Prometheus, metadata: {namespace: default, name: stack},
		spec: {ruleSelector: &stack {matchLabels: {release: stack}}, serviceMonitorSelector: *stack, podMonitorSelector: *stack}}`)
	rollOut(c, "upgrade", "secrets.namespaces={team}", "proxy.namespaces={injector}", "networkPolicy.enabled=true",
		"prometheusRule.overrides.BlindspotWebhookSlow.disabled=true", "prometheusRule.overrides.BlindspotRBACDenialLoop.for=77m").Await("CertificateExpired", "team/old")
	for _, resource := range []string{"servicemonitors", "prometheusrules"} {
		lab.Check(t, lab.Expect(strings.Contains(get(resource), `"release":"stack"`), "Prometheus would not select %s", get(resource)))
	}
	if rules := get("prometheusrules"); strings.Contains(rules, `"BlindspotWebhookSlow"`) || !strings.Contains(rules, `"for":"77m"`) || !strings.Contains(rules, "keep_firing_for") {
		t.Errorf("the overrides were not applied: %s", rules)
	}
	lab.Check(t, lab.Expect(len(usedBy(c, lab.Release)) > 0, "the audit log has no request of the exporter"))

	for _, preset := range []string{"kubeadm", "k3s", "rke2", "openshift"} {
		c.Helm("upgrade", "nodeFiles.enabled=true", "nodeFiles.preset="+preset, "replicas=2", "webConfigSecret=web", "audit.receiver.enabled=true", "audit.receiver.secretName=audit",
			"serviceMonitor.endpoint.scheme=https", "audit.cloudwatch.group=g", "audit.cloudwatch.region=r") // no pod starts, since those Secrets do not exist
	}
	lab.Check(t, lab.Expect(strings.Contains(get("podmonitors"), `"scheme":"https"`), "%s", get("podmonitors")))
	lab.Check(t, lab.Expect(strings.Contains(get("prometheusrules"), `absent(up{job=\"blindspot-exporter-node-files\"})`), "a DaemonSet without pods would not alert"))
	for value, want := range map[string]string{"replicas=3": "replicas", "secret.enabled=false": "secret", "prometheusRule.overrides.Typo.for=1m": "no alert Typo"} {
		if result := c.TryHelm("upgrade", value); result.Code == 0 || !strings.Contains(result.Stderr, want) {
			t.Errorf("%s: %+v", value, result)
		}
	}
	c.Kubectl("apply", "-n", "default", "-f", filepath.Join(lab.Root(), "alerts/prometheusrule.yaml"))
}

func TestPlainManifestsAndUnusualNodes(t *testing.T) {
	c := newCluster(t, "blindspot-exporter")
	for profile, folder := range map[string]string{"full": "deploy/manifests", "minimal": "deploy/manifests-minimal"} {
		files := lab.Must(filepath.Glob(filepath.Join(lab.Root(), folder, "*")))
		rendered := c.Laptop.Run("", filepath.Join(lab.Root(), "deploy/render"), profile)
		lab.Check(t, lab.Expect(len(files) == 1 && string(lab.Must(os.ReadFile(files[0]))) == rendered, "%s must hold one current profile; run make generate", folder))
	}
	manifests := filepath.Join(lab.Root(), "deploy/manifests")
	c.Kubectl("apply", "-f", manifests)
	c.Kubectl("set", "image", "-n", lab.ChartNamespace, "deployment/"+lab.Release, "exporter="+lab.ExporterImage+":1")
	lab.Check(t, c.Exporters("cluster", 1)[0].Summary().Quiet())
	c.Kubectl("delete", "-f", manifests)

	// The first node is a hardened RKE2 server, the second has no RKE2 at all, and the third is Fargate's.
	const etcd = "/var/lib/rancher/rke2/server/tls/etcd/"
	expired := c.CA.Issue("etcd", pkitest.Valid(-pkitest.Year, -pkitest.Day))
	c.Nodes[0].Write(etcd+"server-client.crt", pkitest.PEM(expired))
	c.Nodes[0].Write(etcd+"server-client.key", expired.KeyPEM())
	c.Nodes[0].Shell("", "cd "+etcd+"; chmod 644 *.crt; chown 999:999 *")
	c.Apply("{apiVersion: v1, kind: Node, metadata: {name: fargate, labels: {kubernetes.io/os: linux, eks.amazonaws.com/compute-type: fargate}}}")
	c.Helm("install --create-namespace", "nodeFiles.enabled=true", "nodeFiles.preset=rke2")
	c.Eventually("the pod on the second node to miss its folder", func() error {
		events := lab.Must(c.Admin.CoreV1().Events(lab.ChartNamespace).List(t.Context(), metav1.ListOptions{FieldSelector: "reason=FailedMount"}))
		return lab.Expect(strings.Contains(events.String(), "/var/lib/rancher/rke2 is not a directory"), "%v", events)
	})
	c.Nodes[1].Shell("", "test ! -e /var/lib/rancher")
	pods := c.ListPods(lab.ChartNamespace, "app.kubernetes.io/component=node-files")
	lab.Check(t, lab.Expect(len(pods) == len(c.Nodes), "%d pods, so one waits for Fargate", len(pods)))

	c.Helm("upgrade --reuse-values", `nodeFiles.nodeSelector.kubernetes\.io/hostname=node-1`)
	c.Kubectl("rollout", "status", "--timeout=90s", "-n", lab.ChartNamespace, "daemonset/"+lab.Release+"-node-files")
	summary := c.Exporters("node-files", 1)[0].Summary()
	lab.Check(t, cmp.Or(summary.Has("CertificateExpired", "server-client.crt"), summary.Skipped("keys/not_probeable", "server-client.key")))
	for _, gap := range summary.Unchecked {
		lab.Check(t, lab.Expect(gap.Chosen(), "this gap would alert: %+v", gap))
	}
}
