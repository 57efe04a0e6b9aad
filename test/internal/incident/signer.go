package incident

import (
	"strings"

	"github.com/blindspotexporter/blindspot-exporter/internal/pki/pkitest"
	"github.com/blindspotexporter/blindspot-exporter/test/internal/lab"
)

// NewSigner is the name of the signer that the upgrade makes.
const NewSigner = "loadbalancer-serving-signer@1710747228"

// Signer is an upgrade that recreates the signer which the nodes' kubelet.conf trusts, in its fourth year of ten.
type Signer struct{ cluster *lab.Cluster }

// NewSignerIncident stores the cluster's signer as its operator would.
func NewSignerIncident(c *lab.Cluster) *Signer {
	i := &Signer{c}
	c.Namespace("kube-apiserver-operator")
	i.install(c.Signer, "SecretTypeTLS", "ok")
	return i
}

// install deletes and recreates the Secret, as its type cannot be edited. It waits until a new connection with kubelet.conf gives want.
func (i *Signer) install(signer *pkitest.Pair, secretType, want string) {
	c := i.cluster
	secret := lab.Secret("kube-apiserver-operator", "loadbalancer-serving-signer", secretType, lab.TLSData(signer))
	c.Delete(secret)
	c.Apply(secret)
	c.ServeKubeletsAs(signer)
	c.Eventually("a client on the node to get "+want, func() error {
		result := c.Exec(c.Laptop, c.Nodes[1].Command("kubectl", "--kubeconfig="+lab.KubeletConf, "get", "--raw=/healthz")...)
		return lab.Expect(strings.HasSuffix(strings.TrimSpace(result.Stdout+result.Stderr), want), "%+v", result)
	})
}

// Break replaces the signer. The kubelets live on their open connections.
func (i *Signer) Break() {
	i.install(pkitest.NewCA(NewSigner), "kubernetes.io/tls", "certificate signed by unknown authority")
}

// Fix restores the old signer from a backup.
func (i *Signer) Fix() { i.install(i.cluster.Signer, "kubernetes.io/tls", "ok") }
