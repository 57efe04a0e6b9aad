package e2e

import (
	"bytes"
	"crypto/tls"
	"crypto/x509"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"maps"
	"math/rand/v2"
	"net/http"
	"slices"
	"strings"
	"testing"

	admissionv1 "k8s.io/api/admission/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/blindspotexporter/blindspot-exporter/internal/finding"
	"github.com/blindspotexporter/blindspot-exporter/internal/pki/pkitest"
	"github.com/blindspotexporter/blindspot-exporter/test/internal/lab"
)

// cannedAnswer is served at the path of its name. VERSION and UID stand for the request's.
type cannedAnswer struct {
	status         int
	body, location string
	// unclear answers are also what a healthy hook may give to a made-up object, so only a real one can tell.
	unclear bool
}

func cannedAnswers() map[string]cannedAnswer {
	review := func(response string) string {
		return `{"apiVersion": "VERSION", "kind": "AdmissionReview", "response": {"uid": "UID", ` + response + "}}"
	}
	patch := func(operations, more string) string {
		return review(fmt.Sprintf(`"allowed": true, "patch": %q%s`, base64.StdEncoding.EncodeToString([]byte(operations)), more))
	}
	const add, typed = `[{"op": "add", "path": "/data", "value": {"a": "b"}}]`, `, "patchType": "JSONPatch"`
	good := review(`"allowed": true`)
	edited := func(oldNew ...string) cannedAnswer {
		return cannedAnswer{status: http.StatusOK, body: strings.NewReplacer(oldNew...).Replace(good)}
	}
	ok := func(body string) cannedAnswer { return cannedAnswer{status: http.StatusOK, body: body} }
	return map[string]cannedAnswer{
		"good": ok(good), "denial": ok(review(`"allowed": false`)), "more-keys": ok(review(`"allowed": true, "extra": 1`)),
		"yaml":      ok("apiVersion: VERSION\nkind: AdmissionReview\nresponse: {uid: UID, allowed: true}\n"),
		"other-uid": edited("UID", "other"), "no-kind": edited(`"kind": "AdmissionReview",`, ""), "other-kind": edited("AdmissionReview", "Pod"),
		"no-type": edited(`"apiVersion": "VERSION", "kind": "AdmissionReview",`, ""), "always-beta": edited("VERSION", "admission.k8s.io/v1beta1"),
		"capital-response": edited("response", "Response"), "capital-uid": edited(`"uid"`, `"Uid"`), "capital-kind": edited(`"kind"`, `"Kind"`),
		"string-for-bool": edited("true", `"true"`), "page": ok("<html></html>"), "bom": ok("\ufeff" + good), "twice": ok(good + good), "cut": ok(good[:40]),
		"patch": ok(patch(add, typed)), "untyped-patch": ok(patch(add, "")), "no-patch": ok(patch("{}", typed)),
		"merge-patch": ok(patch(add, `, "patchType": "MergePatch"`)),
		"created":     {status: http.StatusCreated, body: good}, "multi-status": {status: http.StatusMultiStatus, body: good},
		"absent": {status: http.StatusNotFound}, "wrong-method": {status: http.StatusMethodNotAllowed},
		"moved": {status: http.StatusTemporaryRedirect, location: "/good"}, "moved-for-good": {status: http.StatusPermanentRedirect, location: "/good"},
		"moved-as-get": {status: http.StatusFound, location: "/good"}, "loop": {status: http.StatusTemporaryRedirect, location: "/loop"},
		"moved-to-nothing": {status: http.StatusTemporaryRedirect, location: "/absent"},
		"empty":            {status: http.StatusOK, unclear: true}, "error": {status: http.StatusInternalServerError, unclear: true},
	}
}

func serveCanned(w http.ResponseWriter, r *http.Request) {
	var sent admissionv1.AdmissionReview
	answer, known := cannedAnswers()[strings.TrimPrefix(r.URL.Path, "/")]
	if !known || json.NewDecoder(r.Body).Decode(&sent) != nil {
		w.WriteHeader(http.StatusBadRequest)
		return
	}
	if answer.location != "" {
		w.Header().Set("Location", answer.location)
	}
	w.WriteHeader(answer.status)
	fmt.Fprint(w, strings.NewReplacer("VERSION", sent.APIVersion, "UID", string(sent.Request.UID)).Replace(answer.body))
}

// backendsOfEveryKind differ in their certificates. The first is plain.
func backendsOfEveryKind(l *lab.Lab, ca *pkitest.Pair) (backends []*lab.Webhook) {
	intermediate := ca.Issue("intermediate", pkitest.AsCA)
	for i, certificate := range []func(name string) *tls.Certificate{
		func(name string) *tls.Certificate { return ca.Issue(name).TLS() },
		func(name string) *tls.Certificate { return intermediate.Issue(name).TLS(intermediate) },
		func(name string) *tls.Certificate { return intermediate.Issue(name).TLS() },
		func(name string) *tls.Certificate { return ca.Issue("*" + strings.TrimPrefix(name, "hook")).TLS() },
		func(name string) *tls.Certificate { return ca.Issue(name + ".cluster.local").TLS() },
		func(name string) *tls.Certificate {
			return ca.Issue(name, pkitest.Valid(-pkitest.Year, -pkitest.Day)).TLS()
		},
		func(name string) *tls.Certificate {
			return ca.Issue(name, func(p *pkitest.Pair) { p.ExtKeyUsage = []x509.ExtKeyUsage{x509.ExtKeyUsageClientAuth} }).TLS()
		},
	} {
		w := &lab.Webhook{Name: fmt.Sprint("backend-", i), CA: ca, Handler: http.HandlerFunc(serveCanned)}
		w.Certificate.Store(certificate(w.ServerName()))
		backends = append(backends, l.Backend(w))
	}
	return backends
}

// TestWebhookVerdictsEqualWhatARealRequestGets draws hooks from kinds of backends, bundles and answers.
func TestWebhookVerdictsEqualWhatARealRequestGets(t *testing.T) {
	l := newLab(t, lab.Options{NoControllers: true})
	l.Namespace("default")
	ca := pkitest.NewCA("ca")
	backends, plain, other := backendsOfEveryKind(l, ca), pkitest.PEM(ca), pkitest.PEM(pkitest.NewCA("ca"))
	bundles := [][]byte{
		plain, other, slices.Concat(other, plain), bytes.ReplaceAll(plain, []byte("\n"), []byte("\r\n")), slices.Concat([]byte("subject=ca\n"), plain),
		slices.Concat(bytes.TrimSpace(other), plain), plain[:len(plain)/2], ca.Raw, nil,
	}
	answers := slices.Sorted(maps.Keys(cannedAnswers()))

	// Each answer comes twice over a sound connection, and the rest of the hooks differ in everything.
	random := rand.New(rand.NewPCG(1, 2))
	var objects, hooks []string
	recipes, unclear := map[string]string{}, map[string]bool{}
	for i := range 2*len(answers) + 32 {
		name, answer, backend, bundle, port := fmt.Sprint("hook-", i), answers[i%len(answers)], 0, 0, 443
		kind := []string{"Validating", "Mutating"}[i/len(answers)%2]
		if i >= 2*len(answers) {
			answer = []string{"good", "good", "good", answers[random.IntN(len(answers))]}[random.IntN(4)]
			backend, bundle = random.IntN(len(backends)), random.IntN(2)*random.IntN(len(bundles))
			port = []int{443, 8443}[random.IntN(10)/9]
		}
		version := []string{"v1", "v1", "v1beta1"}[random.IntN(3)]
		recipes[name], unclear[name] = fmt.Sprintf("%s, %s, %s, backend %d, bundle %d, port %d", kind, version, answer, backend, bundle, port), cannedAnswers()[answer].unclear
		objects = append(objects, fmt.Sprintf("{apiVersion: v1, kind: ConfigMap, metadata: {namespace: default, name: %s, labels: {hook: %[1]s}}}", name))
		hooks = append(hooks, fmt.Sprintf(`{apiVersion: admissionregistration.k8s.io/v1, kind: %sWebhookConfiguration, metadata: {name: %s}, webhooks: [{
			name: %[2]s.example.com, sideEffects: None, admissionReviewVersions: [%s], objectSelector: {matchLabels: {hook: %[2]s}}, %[4]s,
			clientConfig: {service: {namespace: %s, name: hook, port: %d, path: /%s}, caBundle: %q}}]}`,
			kind, name, version, lab.Rule("configmaps", "UPDATE"), backends[backend].Name, port, answer, base64.StdEncoding.EncodeToString(bundles[bundle])))
	}
	reader := readerOfWebhooks(l, "reader", `{apiGroups: [""], resources: [pods/proxy], verbs: [get]},`)
	l.Apply(strings.Join(slices.Concat(objects, hooks), "\n---\n"))

	blamed := func(flags ...string) map[string]bool {
		summary, _ := l.RunCheck(l.Pods, only("webhook", append(flags, "--probe.timeout=4s")...)...)
		names := map[string]bool{}
		for _, f := range summary.Findings {
			for _, object := range append(f.Affects, f.Object) {
				names[object.Name] = names[object.Name] || f.Severity != finding.Info
			}
		}
		return names
	}
	byProbes, withDryRuns := blamed(reader), blamed()
	failing := 0
	for name, recipe := range recipes {
		_, err := l.Admin.CoreV1().ConfigMaps("default").Patch(t.Context(), name, types.MergePatchType, []byte(`{"data": {"c": "d"}}`), metav1.PatchOptions{})
		fails := err != nil && !strings.Contains(err.Error(), "denied the request")
		if fails {
			failing++
		}
		if withDryRuns[name] != fails || byProbes[name] != fails && !unclear[name] {
			t.Errorf("%s (%s): blamed by probes %t, with dry runs %t; a real request gets %v", name, recipe, byProbes[name], withDryRuns[name], err)
		}
	}
	if failing < len(recipes)/4 || failing > len(recipes)*3/4 {
		t.Errorf("%d of %d hooks fail, which tests one side too little", failing, len(recipes))
	}
}
