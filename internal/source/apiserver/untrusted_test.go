package apiserver

import (
	"crypto/tls"
	"crypto/x509"
	"strings"
	"testing"

	"k8s.io/client-go/rest"
)

func TestOnlyAnUnknownCASuggestsThatItWasReplaced(t *testing.T) {
	conn := &connection{config: &rest.Config{Host: "https://a.example"}}
	for refusal, want := range map[error]bool{x509.UnknownAuthorityError{}: true, x509.CertificateInvalidError{Reason: x509.Expired}: false} {
		gap := conn.explain(&tls.CertificateVerificationError{UnverifiedCertificates: []*x509.Certificate{{}}, Err: refusal}, "pods", "list pods")
		if strings.Contains(gap.Fix, "was replaced") != want {
			t.Errorf("got %q", gap.Fix)
		}
	}
}
