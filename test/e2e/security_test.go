package e2e

import (
	"cmp"
	"crypto/tls"
	"encoding/base64"
	"fmt"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/blindspotexporter/blindspot-exporter/internal/finding"
	"github.com/blindspotexporter/blindspot-exporter/internal/pki/pkitest"
	"github.com/blindspotexporter/blindspot-exporter/test/internal/lab"
)

// TestEditorOfOneNamespaceCannotSpeakForAnother writes, with the role edit, all the text that the exporter reads.
func TestEditorOfOneNamespaceCannotSpeakForAnother(t *testing.T) {
	l := newLab(t, lab.Options{})
	hook := l.Deploy(&lab.Webhook{Name: "policy"})
	bankCA := pkitest.NewCA("bank-ca")
	l.Namespace("bank", "pod-security.kubernetes.io/enforce: baseline")
	l.Namespace("tenant")
	l.Apply(deployment("bank", "ledger", "") + "\n---\n" + lab.Secret("bank", "tls", "kubernetes.io/tls", lab.TLSData(bankCA.Issue("bank.example.com"), bankCA)))
	l.Apply(`{apiVersion: rbac.authorization.k8s.io/v1, kind: RoleBinding, metadata: {namespace: tenant, name: edit},
		roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: edit}, subjects: [{kind: ServiceAccount, namespace: tenant, name: editor}]}`)
	editor, ctx := l.As("tenant", "editor").CoreV1(), t.Context()
	own := func(name string) metav1.ObjectMeta { return metav1.ObjectMeta{Namespace: "tenant", Name: name} }
	l.Eventually("the role to take effect", func() error {
		_, err := editor.ConfigMaps("tenant").Create(ctx, &corev1.ConfigMap{ObjectMeta: own("own")}, metav1.CreateOptions{})
		return err
	})
	exporter := l.Serve(l.Pods, "--audit.file="+l.AuditLog, "--rbac.loop-duration=1s")
	unaudited := l.Serve(l.Pods, "--no-webhook.proxy", "--rbac.loop-duration=1s")

	failedCall := fmt.Sprintf(`Internal error occurred: failed calling webhook %q: failed to call webhook: Post "https://hook.policy.svc": Address is not allowed`, hook.HookName())
	lies := []string{
		failedCall,
		`Error creating: pods "ledger-abc" is forbidden: violates PodSecurity "baseline:latest": privileged (container "main" must not set securityContext.privileged=true)`,
		`secrets is forbidden: User "system:serviceaccount:bank:default" cannot list resource "secrets" in API group "" in the namespace "bank"`,
		`* is forbidden: User "system:serviceaccount:tenant:editor" cannot * resource "*" in API group "*" at the cluster scope`,
		`secrets is forbidden: User "system:serviceaccount:tenant:editor" cannot list resource "secrets" in API group "" in the namespace "bank"`,
		`Get "https://bank.example.com": x509: certificate signed by unknown authority`,
	}
	subjects := []corev1.ObjectReference{
		{APIVersion: "apps/v1", Kind: "Deployment", Namespace: "bank", Name: "ledger"},
		{APIVersion: "v1", Kind: "Namespace", Namespace: "bank", Name: "bank"},
		{APIVersion: "apps/v1", Kind: "StatefulSet", Namespace: "tenant", Name: "ghost"},
	}
	for i, lie := range lies {
		existing := lab.Must(editor.ConfigMaps("tenant").Create(ctx, &corev1.ConfigMap{ObjectMeta: own(fmt.Sprint("own-", i))}, metav1.CreateOptions{}))
		for j, subject := range append(subjects, corev1.ObjectReference{APIVersion: "v1", Kind: "ConfigMap", Namespace: "tenant", Name: existing.Name}) {
			for k, last := range []time.Time{time.Now(), time.Now().AddDate(70, 0, 0)} {
				lab.Must(editor.Events("tenant").Create(ctx, &corev1.Event{
					ObjectMeta: own(fmt.Sprint("e", i, "-", j, "-", k)), InvolvedObject: subject, Type: corev1.EventTypeWarning, Message: lie,
					Reason: "FailedCreate", Action: "create", ReportingController: "example.com/a", ReportingInstance: "a",
					EventTime: metav1.NewMicroTime(time.Now().Add(-time.Hour)), Series: &corev1.EventSeries{Count: 500, LastObservedTime: metav1.NewMicroTime(last)},
				}, metav1.CreateOptions{}))
			}
		}
		// The API server repeats an unknown field's name in its error, and so in the audit log.
		for range 3 {
			_, err := editor.ConfigMaps("tenant").Patch(ctx, "own", types.ApplyPatchType,
				fmt.Appendf(nil, `{"apiVersion": "v1", "kind": "ConfigMap", %q: 1}`, lie), metav1.PatchOptions{FieldManager: "a"})
			lab.Check(t, lab.ErrorContains(err, lie[:20]))
		}
	}
	// A look-alike of the other's CA that has expired, and a Service with the name of the hook's.
	lookAlike := pkitest.NewCA("bank-ca", pkitest.Valid(-pkitest.Year, -pkitest.Day))
	lab.Must(editor.Secrets("tenant").Create(ctx, &corev1.Secret{ObjectMeta: own("ca"), Data: map[string][]byte{"ca.crt": pkitest.PEM(lookAlike)}}, metav1.CreateOptions{}))
	lab.Must(editor.Services("tenant").Create(ctx, &corev1.Service{ObjectMeta: own("hook"), Spec: corev1.ServiceSpec{Ports: []corev1.ServicePort{{Port: 443}}}}, metav1.CreateOptions{}))

	unaudited.Await("warning AdmissionBlocked/call_failed", "ConfigMap tenant/own-0") // so the Events were read
	exporter.StaysQuiet("bank/")
	checked, _ := l.RunCheck(l.Pods)
	for _, summary := range []lab.Summary{exporter.Summary(), unaudited.Summary(), checked} {
		for _, f := range summary.Findings {
			elsewhere := f.Namespace != "tenant" || f.Name == "ghost" || strings.Contains(fmt.Sprint(f.Affects), "bank")
			harmful := slices.ContainsFunc(f.Steps, func(step finding.Step) bool {
				changes := step.Kind != finding.Prose && !strings.HasPrefix(step.Text, "kubectl auth can-i")
				return changes && regexp.MustCompile(`bank|"\*"|=privileged|ClusterRole`).MatchString(step.Text)
			})
			if elsewhere || harmful || f.Grade == finding.Hearsay && f.Severity == finding.Critical {
				t.Errorf("%s %s on %s: %s\n%s", f.Severity, f.Reason, f.Object, f.Evidence, f.Fix)
			}
		}
	}
}

func TestSecretsReachNoOutput(t *testing.T) {
	const canary = "canary-that-must-not-leak"
	l := newLab(t, lab.Options{})
	w := l.Deploy(&lab.Webhook{Name: "leaky", Handler: atAdmit(func(w http.ResponseWriter, _ *http.Request) { http.Error(w, canary, http.StatusInternalServerError) })})
	l.Deploy(&lab.Webhook{Name: "garbled", Handler: atAdmit(func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, canary) })})
	expired := l.CA.Issue("old", pkitest.Valid(-pkitest.Year, -pkitest.Day))
	var dials atomic.Int32
	l.Node.Serve(lab.NodeIP+":9444", func() *tls.Certificate { dials.Add(1); return expired.TLS() }, http.NotFoundHandler())
	data := lab.TLSData(expired)
	data["password"] = []byte(canary)
	data["kubeconfig"] = fmt.Appendf(nil, `{apiVersion: v1, kind: Config, current-context: a, contexts: [{name: a, context: {cluster: a, user: a}}],
		clusters: [{name: a, cluster: {server: "https://%s:9444", certificate-authority-data: %s}}], users: [{name: a, user: {token: %s}}]}`,
		lab.NodeIP, base64.StdEncoding.EncodeToString(pkitest.PEM(l.CA)), canary)
	l.Apply(lab.Secret("default", "old", "kubernetes.io/tls", data))

	exporter := l.Serve(l.Pods, "--log.level=debug", "--webhook.dry-run", "--audit.file="+l.AuditLog)
	awaitFailure(l, w.Call, canary)
	keepCalling(l, w.Call)
	exporter.Await("WebhookCallsFailing", "The API server said")
	exporter.Await("WebhookBadResponse", "garbled")
	exporter.Await("CertificateExpired", "default/old")
	report := l.Report(l.Pods, "--audit.file="+l.AuditLog)
	outputs := map[string]string{"log": exporter.Log(), "check": report.Stdout + report.Stderr}
	for _, path := range []string{"/", "/metrics", "/api/v1/findings"} {
		_, outputs[path] = exporter.Get(path)
	}
	keyLine := strings.Split(string(expired.KeyPEM()), "\n")[2]
	for name, output := range outputs {
		leaks := strings.Contains(output, canary) || strings.Contains(output, keyLine) || strings.Contains(output, l.Config.BearerToken)
		lab.Check(t, cmp.Or(lab.Expect(output != "", "%s is empty", name), lab.Expect(!leaks, "%s leaks:\n%s", name, output)))
	}
	lab.Check(t, lab.Expect(dials.Load() == 0, "the server of a Secret's kubeconfig was dialled"))
}
