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
	// Deletion is set while it is Terminating.
	Deletion *Deletion
}

// Deletion is what a Terminating namespace waits for.
type Deletion struct {
	// Started is true once the namespace controller has written its conditions.
	Started bool
	// Content and ContentFinalizers are that controller's messages on what is left inside.
	Content, ContentFinalizers string
	// SpecFinalizers and Finalizers are the namespace's own.
	SpecFinalizers, Finalizers []string
}

// ProjectNamespace keeps every namespace.
func ProjectNamespace(o *corev1.Namespace) (Namespace, bool) {
	namespace := Namespace{Name: o.Name, Labels: o.Labels, Labelled: LastWrite(o.ManagedFields, `"f:pod-security.kubernetes.io/enforce`).At}
	namespace.OpenShift = o.Annotations["openshift.io/sa.scc.uid-range"] != ""
	if o.DeletionTimestamp == nil {
		return namespace, true
	}
	deletion := &Deletion{Started: len(o.Status.Conditions) > 0, Finalizers: o.Finalizers}
	namespace.Deleted, namespace.Deletion = o.DeletionTimestamp.Time, deletion
	for _, finalizer := range o.Spec.Finalizers {
		deletion.SpecFinalizers = append(deletion.SpecFinalizers, string(finalizer))
	}
	for _, condition := range o.Status.Conditions {
		switch {
		case condition.Status != corev1.ConditionTrue:
		case condition.Type == corev1.NamespaceContentRemaining:
			deletion.Content = condition.Message
		case condition.Type == corev1.NamespaceFinalizersRemaining:
			deletion.ContentFinalizers = condition.Message
		default:
			namespace.Failures = append(namespace.Failures, condition)
		}
	}
	return namespace, true
}
