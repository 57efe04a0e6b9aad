package facts

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
)

// GatewayGroup is the API group of the Gateway API.
const GatewayGroup = "gateway.networking.k8s.io"

// Gateway has the listeners of a Gateway.
type Gateway = Custom[gatewaySpec, gatewayStatus]

type gatewaySpec struct {
	Listeners []struct {
		Name     string `json:"name"`
		Hostname string `json:"hostname"`
		TLS      *struct {
			Mode            string `json:"mode"`
			CertificateRefs []struct {
				Group     string `json:"group"`
				Kind      string `json:"kind"`
				Namespace string `json:"namespace"`
				Name      string `json:"name"`
			} `json:"certificateRefs"`
		} `json:"tls"`
	} `json:"listeners"`
}

type gatewayStatus struct {
	Listeners []struct {
		Name       string             `json:"name"`
		Conditions []metav1.Condition `json:"conditions"`
	} `json:"listeners"`
}

func addGateway(scheme *runtime.Scheme) error {
	addCustom(scheme, GatewayGroup, "Gateway", &Gateway{})
	return nil
}
