package facts

import (
	"time"

	corev1 "k8s.io/api/core/v1"
)

// Namespace is what is kept of a namespace.
type Namespace struct {
	Name   string
	Labels map[string]string
	// Labelled is when the Pod Security enforce labels were last written, at the latest.
	Labelled time.Time
	// OpenShift says that security context constraints fill in the pods here.
	OpenShift bool
	// Deleted is zero unless the namespace is Terminating.
	Deleted time.Time
	// Failures are the deletion failure conditions that are true.
	Failures []corev1.NamespaceCondition
}

// ProjectNamespace keeps every namespace.
func ProjectNamespace(o *corev1.Namespace) (Namespace, bool) {
	namespace := Namespace{Name: o.Name, Labels: o.Labels, Labelled: lastWrite(o.ManagedFields, `"f:pod-security.kubernetes.io/enforce`).At}
	namespace.OpenShift = o.Annotations["openshift.io/sa.scc.uid-range"] != ""
	if o.DeletionTimestamp != nil {
		namespace.Deleted = o.DeletionTimestamp.Time
	}
	for _, condition := range o.Status.Conditions {
		remaining := condition.Type == corev1.NamespaceContentRemaining || condition.Type == corev1.NamespaceFinalizersRemaining
		if condition.Status == corev1.ConditionTrue && !remaining {
			namespace.Failures = append(namespace.Failures, condition)
		}
	}
	return namespace, true
}
