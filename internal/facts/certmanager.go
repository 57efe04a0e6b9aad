package facts

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
)

// The API groups of cert-manager.
const (
	CertManagerGroup = "cert-manager.io"
	ACMEGroup        = "acme.cert-manager.io"
)

// The kinds of cert-manager.
type (
	// ManagedCertificate is a Certificate.
	ManagedCertificate = Custom[certificateSpec, certificateStatus]
	// Issuer is an Issuer or a ClusterIssuer.
	Issuer = Custom[issuerSpec, conditionsStatus]
	// CertificateRequest is one attempt to get a certificate.
	CertificateRequest = Custom[requestSpec, conditionsStatus]
	// ACMEStep is an Order or a Challenge.
	ACMEStep = Custom[acmeSpec, acmeStatus]
)

// IssuerRef names an issuer. An empty kind means Issuer, and an empty group cert-manager's own.
type IssuerRef struct {
	Group string `json:"group"`
	Kind  string `json:"kind"`
	Name  string `json:"name"`
}

type certificateSpec struct {
	SecretName string    `json:"secretName"`
	IssuerRef  IssuerRef `json:"issuerRef"`
}

type certificateStatus struct {
	Conditions      []metav1.Condition `json:"conditions"`
	NotAfter        metav1.Time        `json:"notAfter"`
	RenewalTime     metav1.Time        `json:"renewalTime"`
	LastFailureTime metav1.Time        `json:"lastFailureTime"`
	Revision        int                `json:"revision"`
}

type issuerSpec struct {
	CA struct {
		SecretName string `json:"secretName"`
	} `json:"ca"`
}

type conditionsStatus struct {
	Conditions []metav1.Condition `json:"conditions"`
}

type requestSpec struct {
	IssuerRef IssuerRef `json:"issuerRef"`
}

type acmeSpec struct {
	IssuerRef IssuerRef `json:"issuerRef"`
	// Only a Challenge has these.
	Type    string `json:"type"`
	DNSName string `json:"dnsName"`
}

type acmeStatus struct {
	State       string      `json:"state"`
	Reason      string      `json:"reason"`
	FailureTime metav1.Time `json:"failureTime"`
}

func addCertManager(scheme *runtime.Scheme) error {
	addCustom(scheme, CertManagerGroup, "Certificate", &ManagedCertificate{})
	addCustom(scheme, CertManagerGroup, "Issuer", &Issuer{})
	addCustom(scheme, CertManagerGroup, "ClusterIssuer", &Issuer{})
	addCustom(scheme, CertManagerGroup, "CertificateRequest", &CertificateRequest{})
	addCustom(scheme, ACMEGroup, "Order", &ACMEStep{})
	addCustom(scheme, ACMEGroup, "Challenge", &ACMEStep{})
	return nil
}
