package incident

import (
	"crypto/tls"
	"fmt"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/blindspotexporter/blindspot-exporter/test/internal/lab"
)

// Firewall is a private cluster whose control plane may not reach a webhook's pod port.
type Firewall struct {
	lab  *lab.Lab
	Hook *lab.Webhook
	// Fix opens the port again.
	Fix func()
}

// NewFirewall sets up a healthy webhook on pod port 6443, and a namespace with an object that it guards.
func NewFirewall(l *lab.Lab) *Firewall {
	f := &Firewall{lab: l, Hook: l.Deploy(&lab.Webhook{Name: "cert-manager", Port: 6443})}
	l.Namespace("shop")
	l.Apply("{apiVersion: v1, kind: ConfigMap, metadata: {namespace: shop, name: certificate, labels: {hook: cert-manager}}}")
	return f
}

// Break drops the control plane's packets, and shows that pods still connect.
func (f *Firewall) Break() {
	l := f.lab
	f.Fix = l.Node.Firewall("forward", fmt.Sprintf("ip saddr %s ip daddr %s tcp dport 6443 drop", lab.APIServerIP, lab.PodCIDR))
	conn := tls.Client(lab.Must(l.Pods.Dial(l.T.Context(), "tcp", f.Hook.Addresses[0])), &tls.Config{InsecureSkipVerify: true}) //nolint:gosec // only reachability
	defer conn.Close()
	lab.Check(l.T, conn.Handshake())
}

// StickNamespace shows that real requests fail, and that a namespace cannot finish deleting.
func (f *Firewall) StickNamespace() {
	l := f.lab
	lab.Check(l.T, lab.ErrorContains(f.Hook.Call(), "failed calling webhook"))
	namespaces := l.Admin.CoreV1().Namespaces()
	lab.Check(l.T, namespaces.Delete(l.T.Context(), "shop", metav1.DeleteOptions{}))
	l.Eventually("the namespace to be stuck", func() error {
		status := lab.Must(namespaces.Get(l.T.Context(), "shop", metav1.GetOptions{})).Status.String()
		return lab.Expect(strings.Contains(status, f.Hook.HookName()), "%s", status)
	})
}
