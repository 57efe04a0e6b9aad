package facts

import (
	"encoding/json"
	"strings"

	admissionregistrationv1 "k8s.io/api/admissionregistration/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/utils/ptr"

	"github.com/blindspotexporter/blindspot-exporter/internal/finding"
)

// Kinds of admission policies.
const (
	ValidatingPolicy = "ValidatingAdmissionPolicy"
	MutatingPolicy   = "MutatingAdmissionPolicy"
)

// Policy is an admission policy, which the API server evaluates itself.
type Policy struct {
	Ref
	FailOpen bool
	// ParamKind is nil if it takes no parameters.
	ParamKind *admissionregistrationv1.ParamKind
	// Resources names those that its rules match.
	Resources         []string
	NamespaceSelector *metav1.LabelSelector
}

// Source is where the policy is read from.
func (p Policy) Source() finding.Source {
	return finding.InCluster(strings.TrimSuffix(strings.ToLower(p.Kind), "y")+"ies", "")
}

// PolicyBinding puts a policy into effect.
type PolicyBinding struct {
	Ref
	Policy            Ref
	ParamRef          *admissionregistrationv1.ParamRef
	NamespaceSelector *metav1.LabelSelector
}

// Source is where the binding is read from.
func (b PolicyBinding) Source() finding.Source {
	return finding.InCluster(strings.ToLower(b.Kind)+"s", "")
}

// ProjectPolicy returns the projection of a kind of policy, in any version.
func ProjectPolicy(kind string) func(runtime.Object) (Policy, bool) {
	return func(object runtime.Object) (Policy, bool) {
		var o admissionregistrationv1.ValidatingAdmissionPolicy
		err := copyCommonFields(object, &o)
		constraints := ptr.Deref(o.Spec.MatchConstraints, admissionregistrationv1.MatchResources{})
		policy := Policy{
			Ref: Ref{Kind: kind, Name: o.Name}, ParamKind: o.Spec.ParamKind, NamespaceSelector: constraints.NamespaceSelector,
			FailOpen: ptr.Deref(o.Spec.FailurePolicy, admissionregistrationv1.Fail) == admissionregistrationv1.Ignore,
		}
		for _, rule := range constraints.ResourceRules {
			policy.Resources = append(policy.Resources, rule.Resources...)
		}
		return policy, err == nil
	}
}

// ProjectPolicyBinding returns the projection of the bindings of a kind of policy, in any version.
func ProjectPolicyBinding(policyKind string) func(runtime.Object) (PolicyBinding, bool) {
	return func(object runtime.Object) (PolicyBinding, bool) {
		var o admissionregistrationv1.ValidatingAdmissionPolicyBinding
		err := copyCommonFields(object, &o)
		return PolicyBinding{
			Ref: Ref{Kind: policyKind + "Binding", Name: o.Name}, Policy: Ref{Kind: policyKind, Name: o.Spec.PolicyName},
			ParamRef:          o.Spec.ParamRef,
			NamespaceSelector: ptr.Deref(o.Spec.MatchResources, admissionregistrationv1.MatchResources{}).NamespaceSelector,
		}, err == nil
	}
}

// copyCommonFields relies on both kinds, in every version, spelling the fields that are read alike.
func copyCommonFields(from, to runtime.Object) error {
	encoded, err := json.Marshal(from)
	if err != nil {
		return err
	}
	return json.Unmarshal(encoded, to)
}
