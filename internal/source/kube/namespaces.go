package kube

import (
	"bytes"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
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

func watchNamespaces(c *Cluster) *Watch[Namespace] {
	return NewWatch(c, Core("namespaces"), func(o *corev1.Namespace) (Namespace, bool) {
		namespace := Namespace{Name: o.Name, Labels: o.Labels, Labelled: lastWritten(o.ManagedFields, `"f:pod-security.kubernetes.io/enforce`)}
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
	})
}

func lastWritten(entries []metav1.ManagedFieldsEntry, field string) time.Time {
	var latest time.Time
	for _, entry := range entries {
		if entry.Time != nil && entry.FieldsV1 != nil && entry.Time.After(latest) && bytes.Contains(entry.FieldsV1.GetRawBytes(), []byte(field)) {
			latest = entry.Time.Time
		}
	}
	return latest
}
