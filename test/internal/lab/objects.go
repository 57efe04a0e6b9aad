package lab

import (
	"context"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/yaml"
	"k8s.io/client-go/dynamic"

	"github.com/blindspotexporter/blindspot-exporter/internal/pki/pkitest"
)

// Apply applies YAML documents, in which tabs may stand for spaces.
func (l *Lab) Apply(manifests string) {
	l.T.Helper()
	Check(l.T, l.TryApply(manifests))
}

// TryApply is Apply for manifests that may be refused.
func (l *Lab) TryApply(manifests string) error {
	return l.eachObject(manifests, func(client dynamic.ResourceInterface, object *unstructured.Unstructured) error {
		options := metav1.ApplyOptions{FieldManager: "lab", Force: true}
		_, err := client.Apply(l.T.Context(), object.GetName(), object, options)
		if _, hasStatus := object.Object["status"]; hasStatus && err == nil {
			_, err = client.ApplyStatus(l.T.Context(), object.GetName(), object, options)
		}
		return err
	})
}

// Delete deletes the objects of YAML documents, without a grace period. It works during clean-up too.
func (l *Lab) Delete(manifests string) {
	l.T.Helper()
	Check(l.T, l.eachObject(manifests, func(client dynamic.ResourceInterface, object *unstructured.Unstructured) error {
		err := client.Delete(context.Background(), object.GetName(), *metav1.NewDeleteOptions(0))
		if apierrors.IsNotFound(err) {
			return nil
		}
		return err
	}))
}

// Stage applies manifests until the test ends.
func (l *Lab) Stage(manifests string) {
	l.T.Helper()
	l.Apply(manifests)
	if l.borrowed { // otherwise the whole cluster ends with the test
		l.T.Cleanup(func() { l.Delete(manifests) })
	}
}

func (l *Lab) eachObject(manifests string, f func(dynamic.ResourceInterface, *unstructured.Unstructured) error) error {
	documents := yaml.NewYAMLToJSONDecoder(strings.NewReader(strings.ReplaceAll(manifests, "\t", "  ")))
	for {
		var object unstructured.Unstructured
		if err := documents.Decode(&object); errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		if object.Object == nil {
			continue
		}
		resource, _ := meta.UnsafeGuessKindToResource(object.GroupVersionKind())
		if err := f(l.dynamic.Resource(resource).Namespace(object.GetNamespace()), &object); err != nil {
			return fmt.Errorf("%s %s: %w", object.GetKind(), object.GetName(), err)
		}
	}
}

// Namespace creates or relabels a namespace. Labels are "key: value".
func (l *Lab) Namespace(name string, labels ...string) {
	l.T.Helper()
	l.Apply(fmt.Sprintf("{apiVersion: v1, kind: Namespace, metadata: {name: %s, labels: {%s}}}", name, strings.Join(labels, ", ")))
}

// Secret returns the manifest of a Secret.
func Secret(namespace, name, secretType string, data map[string][]byte) string {
	return string(Must(json.Marshal(corev1.Secret{
		TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "Secret"}, ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: name},
		Type: corev1.SecretType(secretType), Data: data,
	})))
}

// TLSData returns the data of a TLS Secret.
func TLSData(pair *pkitest.Pair, cas ...*pkitest.Pair) map[string][]byte {
	return map[string][]byte{"tls.crt": pkitest.PEM(pair), "tls.key": pair.KeyPEM(), "ca.crt": pkitest.PEM(cas...)}
}

// SetPodStatus writes part of a pod's status, given as YAML, as its kubelet would. It waits for the pod to exist.
func (l *Lab) SetPodStatus(namespace, name, status string) {
	l.T.Helper()
	patch := Must(yaml.ToJSON([]byte("status: " + strings.ReplaceAll(status, "\t", " "))))
	l.Eventually("pod "+name, func() error {
		_, err := l.Admin.CoreV1().Pods(namespace).Patch(l.T.Context(), name, types.MergePatchType, patch, metav1.PatchOptions{}, "status")
		return err
	})
}

// RunPod makes a ready pod with the label app, and returns its address, on which l.Pods can listen.
func (l *Lab) RunPod(namespace, name, app string) string {
	l.T.Helper()
	l.Stage(fmt.Sprintf("{apiVersion: v1, kind: Pod, metadata: {namespace: %s, name: %s, labels: {app: %s}}, spec: {nodeName: %s, containers: [{name: main, image: app}]}}",
		namespace, name, app, NodeName))
	return l.MakeReady(namespace, name)
}

// MakeReady gives a pod an address, which it returns, and marks it ready.
func (l *Lab) MakeReady(namespace, name string) string {
	l.T.Helper()
	ip := fmt.Sprintf("203.0.113.%d", 2+l.podIPs.Add(1)%250)
	l.SetPodStatus(namespace, name, fmt.Sprintf(`{phase: Running, podIP: %s, podIPs: [{ip: %[1]s}], conditions: [{type: Ready, status: "True"}]}`, ip))
	return ip
}

// Kubelet serves the previous logs of containers, by "namespace/pod/container", through the API server.
func (l *Lab) Kubelet(logs func(container string) string) {
	certificate := l.CA.Issue(NodeName).TLS()
	l.Node.Serve(NodeIP+":10250", func() *tls.Certificate { return certificate }, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if container, ok := strings.CutPrefix(r.URL.Path, "/containerLogs/"); ok && r.URL.Query().Get("previous") == "true" {
			_, _ = io.WriteString(w, logs(container))
		}
	}))
}
