package facts

import (
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

// Custom is a custom resource with only the fields that are read, which spares a dependency on its project.
type Custom[Spec, Status any] struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata"`
	Spec              Spec   `json:"spec"`
	Status            Status `json:"status"`
}

// DeepCopyObject implements runtime.Object. Copies share their spec and status, which nothing edits.
func (c *Custom[Spec, Status]) DeepCopyObject() runtime.Object {
	copied := *c
	c.DeepCopyInto(&copied.ObjectMeta)
	return &copied
}

type customList[Spec, Status any] struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata"`
	Items           []Custom[Spec, Status] `json:"items"`
}

func (l *customList[Spec, Status]) DeepCopyObject() runtime.Object {
	copied := *l
	copied.Items = slices.Clone(l.Items)
	for i := range copied.Items {
		l.Items[i].DeepCopyInto(&copied.Items[i].ObjectMeta)
	}
	return &copied
}

// addCustom registers version v1 of a kind, and its list.
func addCustom[Spec, Status any](scheme *runtime.Scheme, group, kind string, object *Custom[Spec, Status]) {
	version := schema.GroupVersion{Group: group, Version: "v1"}
	if !scheme.IsVersionRegistered(version) {
		metav1.AddToGroupVersion(scheme, version)
	}
	scheme.AddKnownTypeWithName(version.WithKind(kind), object)
	scheme.AddKnownTypeWithName(version.WithKind(kind+"List"), &customList[Spec, Status]{})
}
