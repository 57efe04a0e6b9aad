package e2e

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"testing"

	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	auditv1 "k8s.io/apiserver/pkg/apis/audit/v1"
	"k8s.io/component-helpers/auth/rbac/validation"

	"github.com/blindspotexporter/blindspot-exporter/internal/pki/pkitest"
	"github.com/blindspotexporter/blindspot-exporter/test/internal/incident"
	"github.com/blindspotexporter/blindspot-exporter/test/internal/lab"
)

const (
	release      = "blindspot-exporter"
	chartAccount = "system:serviceaccount:blindspot:" + release
)

func chartLab(t *testing.T) *lab.Lab {
	t.Helper()
	l := newLab(t, lab.Options{APIServer: withTrustBundles})
	for _, name := range []string{"prometheuses", "prometheusrules", "servicemonitors", "podmonitors"} {
		l.Apply(string(lab.Must(os.ReadFile(filepath.Join(os.Getenv("TOOLS"), "crds", "monitoring.coreos.com_"+name+".yaml")))))
	}
	l.Eventually("the CRDs", func() error {
		return l.TryApply(`{apiVersion: monitoring.coreos.com/v1, kind: Prometheus, metadata: {namespace: default, name: stack},
			spec: {ruleSelector: &stack {matchLabels: {release: stack}}, serviceMonitorSelector: *stack, podMonitorSelector: *stack}}`)
	})
	l.Namespace("blindspot", enforce+"restricted")
	return l
}

func helm(l *lab.Lab, command string, values ...string) lab.Result {
	words := []string{"helm", "--kubeconfig=" + l.Kubeconfig, "--namespace=blindspot", command, release}
	if command != "uninstall" {
		words = append(words, filepath.Join(lab.Root(), "deploy/chart"), "--set=image.repository=registry.example.com/blindspot-exporter")
	}
	for _, value := range values {
		words = append(words, "--set="+value)
	}
	return l.Exec(l.Node, words...)
}

func mustHelm(l *lab.Lab, command string, values ...string) string {
	l.T.Helper()
	result := helm(l, command, values...)
	lab.Check(l.T, lab.Expect(result.Code == 0 && !strings.Contains(result.Stderr, "unknown field"), "helm %s: %s", command, result.Stderr))
	return result.Stdout
}

// servePod runs the exporter with the arguments and the identity that the chart gave a component's pod. Only the timings are added.
func servePod(l *lab.Lab, host *lab.Host, component string, more ...string) *lab.Exporter {
	l.T.Helper()
	var flags []string
	l.Eventually("a pod of "+component, func() error {
		pods := lab.Must(l.Admin.CoreV1().Pods("blindspot").List(l.T.Context(), metav1.ListOptions{LabelSelector: "app.kubernetes.io/component=" + component})).Items
		if len(pods) == 0 {
			return lab.Expect(false, "there is none")
		}
		flags = strings.Fields(strings.NewReplacer("$(NODE_NAME)", lab.NodeName, "/var/lib/blindspot-exporter", l.Dir+"/node-state").Replace(strings.Join(pods[0].Spec.Containers[0].Args, " ")))
		return nil
	})
	// Pods share the lab's hosts, so each needs ports of its own.
	flags = slices.DeleteFunc(flags, func(flag string) bool { return strings.Contains(flag, "-address=:") })
	return l.Serve(host, slices.Concat(flags, more, []string{"--kubeconfig=" + l.WriteKubeconfig(component, lab.APIServerURL, l.CA, l.Token("blindspot", release))})...)
}

// requestsOfTheChart returns the rights that the exporter used, having checked that it was refused none, and wrote only what it may.
func requestsOfTheChart(l *lab.Lab) (used []rbacv1.PolicyRule) {
	l.T.Helper()
	for line := range bytes.Lines(lab.Must(os.ReadFile(l.AuditLog))) {
		var e auditv1.Event
		if !bytes.Contains(line, []byte(`"username":"`+chartAccount)) || json.Unmarshal(line, &e) != nil {
			continue
		}
		ref := cmp.Or(e.ObjectRef, &auditv1.ObjectReference{})
		ownState := ref.Resource == "configmaps" && ref.Namespace == "blindspot" && strings.HasPrefix(ref.Name, release+"-state")
		if reads := slices.Contains([]string{"get", "list", "watch"}, e.Verb); e.Annotations["authorization.k8s.io/decision"] != "allow" || !reads && !ownState && !strings.HasSuffix(ref.Resource, "accessreviews") {
			l.T.Errorf("a refusal or a write: %s %s", e.Verb, e.RequestURI)
		}
		request := rbacv1.PolicyRule{Verbs: []string{e.Verb}, APIGroups: []string{ref.APIGroup}, Resources: []string{strings.TrimSuffix(ref.Resource+"/"+ref.Subresource, "/")}}
		if ref.Resource == "" {
			request = rbacv1.PolicyRule{Verbs: []string{e.Verb}, NonResourceURLs: []string{e.RequestURI}}
		}
		used = append(used, request)
	}
	return used
}

func grantedByTheChart(l *lab.Lab) (rules []rbacv1.PolicyRule) {
	ours := metav1.ListOptions{LabelSelector: "app.kubernetes.io/instance=" + release}
	for _, role := range lab.Must(l.Admin.RbacV1().ClusterRoles().List(l.T.Context(), ours)).Items {
		rules = append(rules, role.Rules...)
	}
	for _, role := range lab.Must(l.Admin.RbacV1().Roles("").List(l.T.Context(), ours)).Items {
		rules = append(rules, role.Rules...)
	}
	return rules
}

func TestChartCatchesTheFiveIncidents(t *testing.T) {
	l := chartLab(t)
	l.Apply(certManagerCRD)
	firewall, signer, denial := incident.NewFirewall(l), incident.NewSignerIncident(l), incident.NewDenial(l)
	metadata, confined := incident.NewMetadata(l), incident.NewConfined(l)
	l.Namespace("blindspot", enforce+"privileged")
	notes := mustHelm(l, "install", "replicas=2", "logs.enabled=true", "nodeFiles.enabled=true", "nodeFiles.preset=none", "nodeFiles.folders={"+filepath.Dir(signer.Kubeconfig)+"}",
		"auditFiles.enabled=true", "auditFiles.path="+l.AuditLog, "auditFiles.nodeSelector=null", "metadata.enabled=true", "metadata.provider=gcp", "metadata.endpoint="+incident.MetadataURL)
	lab.Check(t, lab.Expect(strings.Contains(notes, "need a privileged namespace"), "%s", notes))
	lab.Must(l.Admin.CoreV1().Nodes().Patch(t.Context(), lab.NodeName, types.MergePatchType, []byte(`{"metadata":{"labels":{"kubernetes.io/os":"linux"}}}`), metav1.PatchOptions{}))

	first := servePod(l, l.Pods, "cluster", "--state.write-interval=1s", "--interval=1s")
	second := servePod(l, l.Pods, "cluster", "--state.write-interval=1s", "--interval=1s")
	auditor := servePod(l, l.Pods, "audit-files", "--rbac.loop-duration=2s", "--interval=1s")
	monitoring := monitorHealthy(l, first, second, auditor, servePod(l, l.Node, "node-files"),
		servePod(l, l.Pods, "metadata-pod"), servePod(l, l.Node, "metadata-host"))

	lab.Check(t, firewall.Hook.Call())
	firewall.Break()
	first.Stop(syscall.SIGTERM)
	second.Stop(syscall.SIGTERM)
	signer.Break()
	first.Restart()
	second.Restart()
	denial.Break()
	metadata.Break()
	confined.Break(false)
	awaitFailure(l, firewall.Hook.Call, "failed calling webhook")
	alerts := []string{"WebhookBlockedFromAPIServer", "CertificateIssuerChanged", "CertificateUntrusted", "RBACDenialLoop", "MetadataBlockedFromPods", "PodSecurityCrashLoop"}
	for i := range alerts {
		alerts[i] = "Blindspot" + alerts[i]
		monitoring.Await("firing " + alerts[i])
	}
	monitoring.Only(append(alerts, "BlindspotMetadataUnreachable")...)
	for _, notification := range monitoring.Notifications() {
		if len(notification) != 1 || notification[0].Labels["cluster"] != "lab" {
			t.Errorf("two replicas must give one alert, with its cluster: %v", notification)
		}
	}

	t.Run("every dashboard query answers", func(t *testing.T) { queryDashboards(l.With(t), monitoring) })

	l.Eventually("every granted right to be used", func() error {
		all, unused := validation.Covers(requestsOfTheChart(l), grantedByTheChart(l))
		return lab.Expect(all, "%v", unused)
	})

	state := func() error {
		_, err := l.Admin.CoreV1().ConfigMaps("blindspot").Get(t.Context(), release+"-state", metav1.GetOptions{})
		return err
	}
	firewall.Fix()
	denial.Fix(auditor.Await("RBACDenialLoop").Fix)
	metadata.Fix()
	confined.Fix()
	for _, alert := range alerts {
		if !strings.Contains(alert, "Certificate") {
			monitoring.Await("resolved " + alert)
		}
	}

	mustHelm(l, "upgrade", "replicas=1")
	second.Stop(syscall.SIGKILL)
	second.Restart()
	lab.Check(t, second.Summary().Has("CertificateIssuerChanged"))
	signer.Fix()
	monitoring.Await("resolved BlindspotCertificateIssuerChanged")
	monitoring.Await("resolved BlindspotCertificateUntrusted")
	mustHelm(l, "uninstall")
	lab.Check(t, cmp.Or(state(), lab.Expect(len(grantedByTheChart(l)) == 0, "rights outlive the release")))
}

func queryDashboards(l *lab.Lab, monitoring *lab.Monitoring) {
	paths := lab.Must(filepath.Glob(filepath.Join(lab.Root(), "dashboards/*.json")))
	lab.Check(l.T, lab.Expect(len(paths) == 6, "dashboards: %v", paths))
	variables := strings.NewReplacer("$cluster", "lab", "$namespace", ".*", "$__rate_interval", "1m")
	for _, path := range paths {
		var board struct {
			Panels []struct {
				Title, Description string
				Targets            []struct{ Expr string }
			}
			Templating struct {
				List []struct{ Type, Query string }
			}
		}
		lab.Check(l.T, json.Unmarshal(lab.Must(os.ReadFile(path)), &board))
		var queries []string
		for _, panel := range board.Panels {
			queries = append(queries, panel.Targets[0].Expr)
		}
		for _, variable := range board.Templating.List {
			if m := regexp.MustCompile(`^label_values\((.*), (\w+)\)$`).FindStringSubmatch(variable.Query); variable.Type == "query" {
				queries = append(queries, fmt.Sprintf("count by (%s) (%s)", m[2], m[1]))
			}
		}
		for _, query := range queries {
			l.Eventually(query, func() error {
				series, err := monitoring.Query(variables.Replace(query))
				return cmp.Or(err, lab.Expect(len(series) > 0, "it is empty"))
			})
		}
	}
}

func TestChartProfilesAndOptions(t *testing.T) {
	l := chartLab(t)
	// It must come up on a cluster whose injector and metrics API are both broken.
	l.Deploy(&lab.Webhook{Name: "injector", Mutating: true, Replicas: -1, Match: lab.Rule("pods", "CREATE") + inNamespaces("blindspot") +
		`, objectSelector: {matchExpressions: [{key: sidecar.istio.io/inject, operator: NotIn, values: ["false"]}]}`})
	l.Apply(`{apiVersion: apiregistration.k8s.io/v1, kind: APIService, metadata: {name: v1beta1.metrics.k8s.io}, spec: {group: metrics.k8s.io, version: v1beta1,
		groupPriorityMinimum: 100, versionPriority: 100, insecureSkipTLSVerify: true, service: {namespace: default, name: gone}}}`)
	awaitFailure(l, createPod(l, "blindspot"), "failed calling webhook")
	l.Namespace("team")
	l.Apply(lab.Secret("team", "old", tlsType, lab.TLSData(l.CA.Issue("old", pkitest.Valid(-year, -day)))))
	get := func(path string) string {
		body, _ := l.Admin.RESTClient().Get().AbsPath("/apis/monitoring.coreos.com/v1/namespaces/blindspot", path, release).DoRaw(t.Context())
		return string(body)
	}

	mustHelm(l, "install", "profile=minimal")
	minimal := servePod(l, l.Pods, "cluster") // its pod exists, so it passed restricted
	minimal.Await("WebhookNoEndpoints")
	summary := minimal.Summary()
	lab.Check(t, cmp.Or(summary.Has("APIServiceUnavailable"), summary.Quiet("team/old"), summary.Skipped("secrets/disabled")))
	if rules := fmt.Sprint(grantedByTheChart(l)); strings.Contains(rules, "secrets") || strings.Contains(rules, "proxy") {
		t.Errorf("minimal grants %s", rules)
	}
	for _, resource := range []string{"servicemonitors", "prometheusrules"} {
		lab.Check(t, lab.Expect(strings.Contains(get(resource), `"release":"stack"`), "Prometheus would not select %s", get(resource)))
	}
	minimal.Stop(syscall.SIGTERM)

	mustHelm(l, "upgrade", "secrets.namespaces={team}", "proxy.namespaces={injector}", "networkPolicy.enabled=true",
		"prometheusRule.overrides.BlindspotWebhookSlow.disabled=true", "prometheusRule.overrides.BlindspotRBACDenialLoop.for=77m")
	lab.Check(t, l.Admin.AppsV1().ReplicaSets("blindspot").DeleteCollection(t.Context(), metav1.DeleteOptions{}, metav1.ListOptions{}))
	lab.Check(t, l.Admin.CoreV1().Pods("blindspot").DeleteCollection(t.Context(), metav1.DeleteOptions{}, metav1.ListOptions{}))
	servePod(l, l.Pods, "cluster").Await("CertificateExpired", "team/old")
	if rules := get("prometheusrules"); strings.Contains(rules, `"BlindspotWebhookSlow"`) || !strings.Contains(rules, `"for":"77m"`) || !strings.Contains(rules, "keep_firing_for") {
		t.Errorf("the overrides were not applied: %s", rules)
	}
	lab.Check(t, lab.Expect(len(requestsOfTheChart(l)) > 0, "the audit log has no request of the exporter"))

	for _, preset := range []string{"kubeadm", "k3s", "rke2", "openshift"} {
		mustHelm(l, "upgrade", "nodeFiles.enabled=true", "nodeFiles.preset="+preset, "replicas=2", "webConfigSecret=web", "audit.receiver.enabled=true", "audit.receiver.secretName=audit",
			"serviceMonitor.endpoint.scheme=https", "audit.cloudwatch.group=g", "audit.cloudwatch.region=r")
	}
	lab.Check(t, lab.Expect(strings.Contains(get("podmonitors"), `"scheme":"https"`), "%s", get("podmonitors")))
	for value, want := range map[string]string{"replicas=3": "replicas", "secret.enabled=false": "secret", "prometheusRule.overrides.Typo.for=1m": "no alert Typo"} {
		if result := helm(l, "upgrade", value); result.Code == 0 || !strings.Contains(result.Stderr, want) {
			t.Errorf("%s: %+v", value, result)
		}
	}

	for _, profile := range []string{"full", "minimal"} {
		stored := string(lab.Must(os.ReadFile(filepath.Join(lab.Root(), "deploy/manifests", profile+".yaml"))))
		lab.Check(t, lab.Expect(stored == l.Node.Run("", filepath.Join(lab.Root(), "deploy/render"), profile), "%s.yaml is out of date; run make generate", profile))
		l.Apply(stored)
	}
	l.Apply(strings.Replace(string(lab.Must(os.ReadFile(filepath.Join(lab.Root(), "alerts/prometheusrule.yaml")))), "metadata:\n", "metadata:\n  namespace: default\n", 1))
}
