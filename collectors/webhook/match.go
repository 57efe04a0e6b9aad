package webhook

import (
	"cmp"
	"slices"

	admissionregistrationv1 "k8s.io/api/admissionregistration/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apiserver/pkg/admission"
	"k8s.io/apiserver/pkg/admission/plugin/webhook/predicates/rules"

	"github.com/blindspotexporter/blindspot-exporter/internal/facts"
)

// request is a write that admission might see.
type request struct {
	operation   admission.Operation
	resource    schema.GroupVersionResource
	subresource string
	namespace   facts.Namespace
	labels      labels.Set
}

func (r request) isNamespace() bool {
	return r.resource == facts.Core("namespaces").GroupVersionResource
}

// collection is where the request's object is, or would be.
func (r request) collection() facts.Resource {
	return facts.Resource{GroupVersionResource: r.resource, Namespace: r.namespace.Name}
}

func createPod(namespace facts.Namespace, podLabels labels.Set) request {
	return request{operation: admission.Create, resource: facts.Core("pods").GroupVersionResource, namespace: namespace, labels: podLabels}
}

// bindPod is the scheduler's request. A Binding has no labels of its own.
func bindPod(namespace facts.Namespace) request {
	r := createPod(namespace, nil)
	r.subresource = "binding"
	return r
}

func renewLease(namespace facts.Namespace) request {
	return request{operation: admission.Update, resource: facts.V1("coordination.k8s.io", "leases").GroupVersionResource, namespace: namespace}
}

// matches applies the hook's rules and selectors as the API server does. It leaves out CEL match conditions.
func matches(hook facts.Hook, r request) bool {
	a := hook.Admission
	switch {
	case a == nil || !matchesRules(a, r) || !selects(a.ObjectSelector, r.labels):
		return false
	case r.isNamespace():
		return selects(a.NamespaceSelector, r.labels)
	}
	return r.namespace.Name == "" || selects(a.NamespaceSelector, r.namespace.Labels)
}

func matchesRules(a *facts.Admission, r request) bool {
	attributes := admission.NewAttributesRecord(nil, nil, schema.GroupVersionKind{}, r.namespace.Name, "", r.resource, r.subresource, r.operation, nil, false, nil)
	return slices.ContainsFunc(a.Rules, func(rule admissionregistrationv1.RuleWithOperations) bool {
		return (&rules.Matcher{Rule: rule, Attr: attributes}).Matches()
	})
}

func selects(selector *metav1.LabelSelector, set labels.Set) bool {
	parsed, err := metav1.LabelSelectorAsSelector(cmp.Or(selector, &metav1.LabelSelector{}))
	return err == nil && parsed.Matches(set)
}
