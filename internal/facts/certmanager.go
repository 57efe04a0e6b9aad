package facts

import (
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

// CertManagerGroup is the API group of cert-manager's Certificate.
const CertManagerGroup = "cert-manager.io"

// ManagedCertificate has the few fields of cert-manager's Certificate that are read.
type ManagedCertificate struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata"`
	Spec              struct {
		SecretName string `json:"secretName"`
	} `json:"spec"`
	Status struct {
		NotAfter    metav1.Time `json:"notAfter"`
		RenewalTime metav1.Time `json:"renewalTime"`
	} `json:"status"`
}

// DeepCopyObject implements runtime.Object.
func (c *ManagedCertificate) DeepCopyObject() runtime.Object {
	copied := *c
	c.DeepCopyInto(&copied.ObjectMeta)
	return &copied
}

type managedCertificateList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata"`
	Items           []ManagedCertificate `json:"items"`
}

func (l *managedCertificateList) DeepCopyObject() runtime.Object {
	copied := *l
	copied.Items = slices.Clone(l.Items)
	for i := range copied.Items {
		l.Items[i].DeepCopyInto(&copied.Items[i].ObjectMeta)
	}
	return &copied
}

func addCertManager(scheme *runtime.Scheme) error {
	version := schema.GroupVersion{Group: CertManagerGroup, Version: "v1"}
	scheme.AddKnownTypeWithName(version.WithKind("Certificate"), &ManagedCertificate{})
	scheme.AddKnownTypeWithName(version.WithKind("CertificateList"), &managedCertificateList{})
	metav1.AddToGroupVersion(scheme, version)
	return nil
}
