package lab

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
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
		resource.Resource = strings.Replace(resource.Resource, "gatewaies", "gateways", 1) // it guesses wrong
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

// CertManagerCRD stands in for that of cert-manager's Certificate.
const CertManagerCRD = `{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {name: certificates.cert-manager.io}, spec: {group: cert-manager.io, scope: Namespaced,
			names: {plural: certificates, kind: Certificate}, versions: [{name: v1, served: true, storage: true, subresources: {status: {}}, schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}}]}}`

// IssuanceCRDs stands in for the CRDs of cert-manager and of the Gateway API that the exporter reads.
func IssuanceCRDs() string {
	crd := func(group, kind, scope string) string {
		return strings.NewReplacer("certificates", strings.ToLower(kind)+"s", "cert-manager.io", group,
			"kind: Certificate}", "kind: "+kind+"}", "Namespaced", scope,
			// A group under k8s.io is refused without this.
			"metadata: {", "metadata: {annotations: {api-approved.kubernetes.io: unapproved}, ").Replace(CertManagerCRD)
	}
	const group, acme, namespaced = "cert-manager.io", "acme.cert-manager.io", "Namespaced"
	return strings.Join([]string{
		CertManagerCRD, crd(group, "Issuer", namespaced), crd(group, "ClusterIssuer", "Cluster"),
		crd(group, "CertificateRequest", namespaced), crd(acme, "Order", namespaced), crd(acme, "Challenge", namespaced),
		crd("gateway.networking.k8s.io", "Gateway", namespaced),
	}, "\n---\n")
}

// Restricted is a container's securityContext that passes the restricted level.
const Restricted = "runAsNonRoot: true, runAsUser: 1000, allowPrivilegeEscalation: false, capabilities: {drop: [ALL]}, seccompProfile: {type: RuntimeDefault}"

// Deployment returns the manifest of a Deployment whose pods are labelled app.
func Deployment(namespace, app string, replicas int, podSpec string) string {
	return fmt.Sprintf(`{apiVersion: apps/v1, kind: Deployment, metadata: {namespace: %s, name: %s}, spec: {replicas: %d,
		selector: {matchLabels: {app: %[2]s}}, template: {metadata: {labels: {app: %[2]s}}, spec: {%[4]s}}}}`, namespace, app, replicas, podSpec)
}

// TLSData returns the data of a TLS Secret.
func TLSData(pair *pkitest.Pair, cas ...*pkitest.Pair) map[string][]byte {
	return map[string][]byte{"tls.crt": pkitest.PEM(pair), "tls.key": pair.KeyPEM(), "ca.crt": pkitest.PEM(cas...)}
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
	patch := Must(yaml.ToJSON(fmt.Appendf(nil, `status: {phase: Running, podIP: %s, podIPs: [{ip: %[1]s}], conditions: [{type: Ready, status: "True"}]}`, ip)))
	l.Eventually("pod "+name, func() error {
		_, err := l.Admin.CoreV1().Pods(namespace).Patch(l.T.Context(), name, types.MergePatchType, patch, metav1.PatchOptions{}, "status")
		return err
	})
	return ip
}
