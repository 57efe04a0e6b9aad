package e2e

import (
	"cmp"
	"os"
	"slices"
	"strings"
	"syscall"
	"testing"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/blindspotexporter/blindspot-exporter/test/internal/incident"
	"github.com/blindspotexporter/blindspot-exporter/test/internal/lab"
)

// monitorHealthy starts Prometheus and Alertmanager, and shows that all is quiet.
func monitorHealthy(l *lab.Lab, exporters ...*lab.Exporter) *lab.Monitoring {
	l.T.Helper()
	monitoring := l.Monitor(exporters...)
	for _, exporter := range exporters {
		exporter.StaysQuiet()
	}
	monitoring.Only()
	return monitoring
}

func TestIncidentFirewallBeforeWebhook(t *testing.T) {
	l := newLab(t, lab.Options{})
	firewall := incident.NewFirewall(l)
	exporter := l.Serve(l.Pods, incident.Flags(l)...)
	monitoring := monitorHealthy(l, exporter)

	firewall.Break()
	const alert = "BlindspotWebhookBlockedFromAPIServer"
	exporter.Await("critical WebhookBlockedFromAPIServer/timeout", "cert-manager.example.com", "pod port 6443", "Allow TCP port 6443")
	monitoring.Await("firing "+alert+" critical", "cert-manager.example.com", "Cause: timeout", "pod port 6443")
	if log := lab.Must(os.ReadFile(l.AuditLog)); strings.Contains(string(log), "failed calling webhook") {
		t.Error("a real request failed before the alert")
	}

	firewall.StickNamespace()
	exporter.Await("WebhookBlockedFromAPIServer", "NamespaceStuckTerminating on Namespace shop")
	l.Eventually("the alert to name the namespace", func() error {
		_, body := l.Node.Get("http://" + lab.PrometheusAddress + "/api/v1/alerts")
		return lab.Expect(strings.Contains(body, "Also affected: Namespace shop."), "%s", body)
	})

	firewall.Fix()
	l.Eventually("real requests to succeed", firewall.Hook.Call)
	l.Eventually("the namespace to go", func() error {
		_, err := l.Admin.CoreV1().Namespaces().Get(t.Context(), "shop", metav1.GetOptions{})
		return lab.Expect(apierrors.IsNotFound(err), "got %v", err)
	})
	monitoring.Await("resolved " + alert)
	exporter.AwaitQuiet()
	monitoring.Only(alert)
}

func TestIncidentSignerReplacedDuringRestart(t *testing.T) {
	l := newLab(t, lab.Options{})
	signer := incident.NewSignerIncident(l)
	exporter := l.Serve(l.Pods, incident.Flags(l)...)
	onNode := l.Serve(l.Node, only("certificate", "--no-cluster", "--certificate.path="+signer.Kubeconfig)...)
	monitoring := monitorHealthy(l, exporter, onNode)

	if code := exporter.Stop(syscall.SIGTERM); code != 0 {
		t.Errorf("exit code after SIGTERM is %d", code)
	}
	signer.Break()
	exporter.Restart()
	exporter.Await("warning CertificateIssuerChanged/ca_key_changed", "Secret kube-apiserver-operator/loadbalancer-serving-signer", incident.OldSigner, incident.NewSigner)
	onNode.Await("critical CertificateUntrusted", "File "+signer.Kubeconfig, `issued by "`+incident.NewSigner)
	monitoring.Await("firing BlindspotCertificateIssuerChanged warning", "kube-apiserver-operator/loadbalancer-serving-signer")
	monitoring.Await("firing BlindspotCertificateUntrusted critical", signer.Kubeconfig)

	signer.Fix()
	monitoring.Await("resolved BlindspotCertificateIssuerChanged")
	monitoring.Await("resolved BlindspotCertificateUntrusted")
	monitoring.Only("BlindspotCertificateIssuerChanged", "BlindspotCertificateUntrusted")
}

func TestIncidentServiceAccountLoopsOn403(t *testing.T) {
	l := newLab(t, lab.Options{})
	denial := incident.NewDenial(l)
	exporter := l.Serve(l.Pods, incident.Flags(l)...)
	monitoring := monitorHealthy(l, exporter)

	denial.Break()
	found := exporter.Await("warning RBACDenialLoop/rule_missing", "ServiceAccount vault/agent-injector", "get nodes at the cluster scope",
		"rules:\n"+`- {apiGroups: [""], resources: ["nodes"], verbs: ["get"]}`+"\n---")
	monitoring.Await("firing BlindspotRBACDenialLoop warning", "vault/agent-injector")

	denial.Fix(found.Fix)
	monitoring.Await("resolved BlindspotRBACDenialLoop")
	monitoring.Only("BlindspotRBACDenialLoop")
}

func TestIncidentMetadataClosedToPods(t *testing.T) {
	l := newLab(t, lab.Options{})
	metadata := incident.NewMetadata(l)
	alone := []string{"--collector.disable-defaults", "--no-cluster"}
	inPod, onNode := l.Serve(l.Pods, append(metadata.Flags("pod"), alone...)...), l.Serve(l.Node, append(metadata.Flags("host"), alone...)...)
	monitoring := monitorHealthy(l, inPod, onNode)

	metadata.Break()
	inPod.Await("critical MetadataUnreachable/refused", "Node node-1 (pod)", "hostNetwork")
	monitoring.Await("firing BlindspotMetadataBlockedFromPods critical", "node-1", "Cause: refused")
	l.Eventually("the pod's own alert to fire", func() error {
		series, err := monitoring.Query(`max_over_time(ALERTS{alertname="BlindspotMetadataUnreachable", alertstate="firing"}[1m] offset 3s)`)
		return cmp.Or(err, lab.Expect(len(series) == 1, "got %v", series))
	})
	onNode.StaysQuiet()
	for _, alert := range slices.Concat(monitoring.Notifications()...) {
		if alert.Labels["alertname"] == "BlindspotMetadataUnreachable" {
			t.Errorf("the symptom was not inhibited: %s", alert)
		}
	}

	metadata.Fix()
	monitoring.Await("resolved BlindspotMetadataBlockedFromPods")
	inPod.AwaitQuiet()
	monitoring.Only("BlindspotMetadataBlockedFromPods", "BlindspotMetadataUnreachable")
}

func TestIncidentWorkloadNeedsRoot(t *testing.T) {
	l := newLab(t, lab.Options{})
	confined := incident.NewConfined(l)
	exporter := l.Serve(l.Pods, incident.Flags(l)...)
	withoutLogs := l.Serve(l.Pods, only("podsecurity")...)
	monitoring := monitorHealthy(l, exporter)
	want := []string{"critical PodSecurityCrashLoop/needs_root", "StatefulSet juju/controller", "/root/mongo.sh", "warn/audit mode", "non-root image"}

	confined.Break(false)
	exporter.Await(want...)
	monitoring.Await("firing BlindspotPodSecurityCrashLoop critical", "StatefulSet juju/controller")
	l.Eventually("the exporter without logs to name the flag", func() error { return withoutLogs.Summary().Skipped("pods/log/disabled", "--podsecurity.logs") })
	withoutLogs.StaysQuiet()
	summary, code := l.RunCheck(l.Pods)
	lab.Check(t, cmp.Or(summary.Has(want...), lab.Expect(code == 1, "exit code %d", code)))

	confined.Break(true)
	withoutLogs.Await(want...)

	confined.Fix()
	monitoring.Await("resolved BlindspotPodSecurityCrashLoop")
	monitoring.Only("BlindspotPodSecurityCrashLoop")
}
