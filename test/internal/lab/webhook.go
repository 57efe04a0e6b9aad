package lab

import (
	"cmp"
	"crypto/tls"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"net/http"
	"strings"
	"sync/atomic"

	admissionv1 "k8s.io/api/admission/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/blindspotexporter/blindspot-exporter/internal/pki/pkitest"
)

// Webhook is an admission webhook with its Service and pods, in a namespace of
// its own name. Unless its fields say otherwise it is healthy, fails closed, and
// sees the ConfigMaps that are labelled hook=Name.
type Webhook struct {
	Name     string
	Port     int
	Replicas int
	Mutating bool
	// Headless Services take no address from the lab's small range.
	Headless bool
	Policy   string
	Timeout  int
	// Match replaces the rules and selectors, and Client the service or url.
	Match, Client string
	CA            *pkitest.Pair
	// Bundle replaces the CA in caBundle.
	Bundle  []byte
	Handler http.Handler

	// Certificate is what the pods serve; it can be changed while they run.
	Certificate atomic.Pointer[tls.Certificate]
	Addresses   []string
	Servers     []*Server

	lab *Lab
}

// HookName is the hook's name within its configuration.
func (w *Webhook) HookName() string { return w.Name + ".example.com" }

// ServerName is the name that its certificate must cover.
func (w *Webhook) ServerName() string { return "hook." + w.Name + ".svc" }

// Deploy starts the webhook's pods and Service, and registers it.
func (l *Lab) Deploy(w *Webhook) *Webhook {
	l.T.Helper()
	l.Backend(w)
	w.Register()
	return w
}

// Backend starts the pods and the Service, and waits for their endpoints. Replicas below 0 means none.
func (l *Lab) Backend(w *Webhook) *Webhook {
	l.T.Helper()
	w.lab, w.Port, w.Replicas = l, cmp.Or(w.Port, 8443), cmp.Or(w.Replicas, 1)
	if w.CA == nil {
		w.CA = pkitest.NewCA(w.Name + "-ca")
	}
	if w.Handler == nil {
		w.Handler = Admit(nil)
	}
	w.Certificate.CompareAndSwap(nil, w.CA.Issue(w.ServerName()).TLS())
	l.Namespace(w.Name)
	clusterIP := ""
	if w.Headless {
		clusterIP = "clusterIP: None,"
	}
	l.Stage(fmt.Sprintf("{apiVersion: v1, kind: Service, metadata: {namespace: %s, name: hook}, spec: {%s selector: {app: hook}, ports: [{port: 443, targetPort: %d}]}}",
		w.Name, clusterIP, w.Port))
	for range w.Replicas {
		w.AddPod()
	}
	return w
}

// AddPod starts one more pod, and waits until it is an endpoint.
func (w *Webhook) AddPod() {
	l := w.lab
	l.T.Helper()
	pod := fmt.Sprintf("hook-%d", len(w.Addresses))
	ip := l.RunPod(w.Name, pod, "hook")
	address := fmt.Sprintf("%s:%d", ip, w.Port)
	w.Addresses, w.Servers = append(w.Addresses, address), append(w.Servers, l.Pods.Serve(address, w.Certificate.Load, w.Handler))
	if l.options.NoControllers {
		l.Stage(fmt.Sprintf(`{apiVersion: discovery.k8s.io/v1, kind: EndpointSlice, metadata: {namespace: %s, name: %s, labels: {kubernetes.io/service-name: hook}},
			addressType: IPv4, ports: [{name: "", port: %d}], endpoints: [{addresses: [%s], targetRef: {kind: Pod, namespace: %[1]s, name: %[2]s}}]}`, w.Name, pod, w.Port, ip))
	}
	l.Eventually("the endpoint of "+w.Name, func() error {
		list, err := l.Admin.DiscoveryV1().EndpointSlices(w.Name).List(l.T.Context(), metav1.ListOptions{})
		return cmp.Or(err, Expect(strings.Contains(list.String(), "["+ip+"]"), "%s is not listed", ip))
	})
}

// Errors returns what its first pod's server has logged.
func (w *Webhook) Errors() string { return w.Servers[0].Errors() }

// Register applies the configuration from the fields as they are now.
func (w *Webhook) Register() {
	w.lab.T.Helper()
	w.lab.Stage(w.Manifest())
}

// Manifest returns the webhook's configuration.
func (w *Webhook) Manifest() string {
	kind, bundle := "Validating", w.Bundle
	if w.Mutating {
		kind = "Mutating"
	}
	if bundle == nil {
		bundle = pkitest.PEM(w.CA)
	}
	return fmt.Sprintf(`{apiVersion: admissionregistration.k8s.io/v1, kind: %sWebhookConfiguration, metadata: {name: %s}, webhooks: [{
		name: %s, failurePolicy: %s, timeoutSeconds: %d, sideEffects: None, admissionReviewVersions: [v1], clientConfig: {%s, caBundle: %q}, %s}]}`,
		kind, w.Name, w.HookName(), cmp.Or(w.Policy, "Fail"), cmp.Or(w.Timeout, 2),
		cmp.Or(w.Client, "service: {namespace: "+w.Name+", name: hook, path: /admit}"), base64.StdEncoding.EncodeToString(bundle),
		cmp.Or(w.Match, Rule("configmaps", "CREATE, DELETE")+", objectSelector: {matchLabels: {hook: "+w.Name+"}}"))
}

// Rule returns the rules for a core resource.
func Rule(resource, operations string) string {
	return fmt.Sprintf(`rules: [{apiGroups: [""], apiVersions: [v1], resources: [%q], operations: [%s]}]`, resource, operations)
}

// Call makes a real request that the webhook sees, and stores nothing.
func (w *Webhook) Call() error {
	object := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: "call", Labels: map[string]string{"hook": w.Name}}}
	_, err := w.lab.Admin.CoreV1().ConfigMaps("default").Create(w.lab.T.Context(), object, metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}})
	return err
}

// Admit serves /admit as a webhook that allows everything, unless edit changes the response.
func Admit(edit func(*admissionv1.AdmissionRequest, *admissionv1.AdmissionResponse)) http.Handler {
	mux := http.NewServeMux()
	mux.HandleFunc("/admit", func(w http.ResponseWriter, r *http.Request) {
		var review admissionv1.AdmissionReview
		if r.Header.Get("Content-Type") != "application/json" || json.NewDecoder(r.Body).Decode(&review) != nil || review.Request == nil {
			http.Error(w, "expected an AdmissionReview as application/json", http.StatusUnsupportedMediaType)
			return
		}
		review.Response = &admissionv1.AdmissionResponse{UID: review.Request.UID, Allowed: true}
		if edit != nil {
			edit(review.Request, review.Response)
		}
		review.Request = nil
		w.Header().Set("Content-Type", "application/json")
		_ = json.NewEncoder(w).Encode(review)
	})
	return mux
}
