package incident

import (
	"fmt"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/blindspotexporter/blindspot-exporter/test/internal/lab"
)

// Firewall is a private cluster whose control plane may not reach a webhook's pod port.
type Firewall struct {
	cluster *lab.Cluster
	Hook    *lab.Webhook
	open    func()
}

// NewFirewall sets up a healthy webhook on pod port 6443, and a namespace with an object that it guards.
func NewFirewall(c *lab.Cluster) *Firewall {
	i := &Firewall{cluster: c, Hook: c.Deploy(&lab.Webhook{Name: "cert-manager", Port: 6443})}
	c.Namespace("shop")
	c.Eventually("the hook to answer", func() error {
		return c.TryApply("{apiVersion: v1, kind: ConfigMap, metadata: {namespace: shop, name: certificate, labels: {hook: cert-manager}}}")
	})
	return i
}

// Break drops the control plane's packets. No request has failed yet.
func (i *Firewall) Break() {
	i.open = i.cluster.Laptop.Firewall("forward", fmt.Sprintf("ip saddr %s ip daddr %s tcp dport 6443 drop", lab.APIServerIP, lab.PodCIDR))
}

// StickNamespace shows that real requests fail, and that a namespace cannot finish deleting.
func (i *Firewall) StickNamespace() {
	c := i.cluster
	lab.Check(c.T, lab.ErrorContains(i.Hook.Call(), "failed calling webhook"))
	c.Kubectl("delete", "namespace", "shop", "--wait=false")
	c.Eventually("the namespace to be stuck", func() error {
		status := lab.Must(c.Admin.CoreV1().Namespaces().Get(c.T.Context(), "shop", metav1.GetOptions{})).Status.String()
		return lab.Expect(strings.Contains(status, i.Hook.HookName()), "%s", status)
	})
}

// Fix opens the port, which lets the namespace go.
func (i *Firewall) Fix() {
	c := i.cluster
	i.open()
	c.Eventually("real requests to succeed", i.Hook.Call)
	c.Eventually("the namespace to go", func() error {
		_, err := c.Admin.CoreV1().Namespaces().Get(c.T.Context(), "shop", metav1.GetOptions{})
		return lab.Expect(apierrors.IsNotFound(err), "got %v", err)
	})
}
