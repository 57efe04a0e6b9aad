package certificate

import (
	corev1 "k8s.io/api/core/v1"

	"github.com/blindspotexporter/blindspot-exporter/internal/finding"
	"github.com/blindspotexporter/blindspot-exporter/internal/pki"
	"github.com/blindspotexporter/blindspot-exporter/internal/source/kube"
)

// Older OpenShift operators wrote the name of the constant instead of its value.
const legacyTLSType = "SecretTypeTLS"

func watchSecrets(cluster *kube.Cluster) (watches kube.Watches[[]*item]) {
	for _, secretType := range []string{string(corev1.SecretTypeTLS), legacyTLSType} {
		resource := kube.Core("secrets")
		resource.Fields = "type=" + secretType
		watches = append(watches, kube.NewWatch(cluster, resource, func(secret *corev1.Secret) ([]*item, bool) {
			object := finding.Object{Kind: "Secret", Namespace: secret.Namespace, Name: secret.Name, Item: corev1.TLSCertKey}
			bundle := pki.ParsePEM(secret.Data["ca.crt"]).Certs
			return []*item{newIdentity(object, pki.ParsePEM(secret.Data[corev1.TLSCertKey]), bundle)}, true
		}))
	}
	return watches
}
