package lab

import (
	"cmp"
	"fmt"
	"slices"
	"syscall"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"github.com/blindspotexporter/blindspot-exporter/internal/parallel"
	"github.com/blindspotexporter/blindspot-exporter/internal/pki/pkitest"
)

// Cluster is a lab with two real nodes, a scheduler and DNS. The API server has no
// kubelet, as on a managed cluster, and reaches Services through kube-proxy's rules.
// The first node holds its audit log. There is no host Pods.
type Cluster struct {
	*Lab
	Nodes []*Node
	// Laptop routes between the machines. It reaches pods, and no ClusterIP. It is the Lab's Node.
	Laptop *Host
	// Signer signs what the API server presents to kubelets, as OpenShift's internal load balancer has it.
	Signer *pkitest.Pair

	control      machine
	controlProxy *Process
}

// internalName is the name under which kubelets know the API server.
const internalName = "api-int"

// NewCluster starts a cluster that lasts as long as the test, with the images named. It takes Isolation.Nodes.
func NewCluster(t T, images ...string) *Cluster {
	t.Helper()
	l := newLab(t, Options{})
	l.Node = newHost(t, NodeIP)
	c := &Cluster{Lab: l, Laptop: l.Node, control: l.newMachine(APIServerIP, "")}
	l.Control = c.control.Host
	l.connectControlPlane()
	c.Nodes = []*Node{l.newNode(1), l.newNode(2)}
	c.startControlPlane()
	parallel.Map(len(c.Nodes), c.Nodes, func(n *Node) *Node {
		c.join(n)
		for _, image := range images {
			n.load(image)
		}
		return n
	})
	c.Eventually("the nodes", c.nodesReady)
	return c
}

// With returns the same cluster for a subtest, whose end stops what it starts.
func (c *Cluster) With(t T) *Cluster {
	sub := *c
	sub.Lab = c.Lab.With(t)
	sub.Laptop = sub.Node
	return &sub
}

func (c *Cluster) startControlPlane() {
	c.T.Helper()
	// The operator that makes such signers appends the time of creation.
	c.Signer = pkitest.NewCA("loadbalancer-serving-signer@1600000000", pkitest.Valid(-3*pkitest.Year, 7*pkitest.Year))
	c.ServeKubeletsAs(c.Signer)
	client := c.clientCertificate("kube-apiserver-kubelet-client", "system:masters")
	c.Write("kubelet-client.pem", append(pkitest.PEM(client), client.KeyPEM()...))
	c.AuditLog = c.Nodes[0].Write(auditLog, nil)
	c.apiServerFlags = []string{"--enable-admission-plugins=NodeRestriction", "--tls-sni-cert-key=internal.pem,internal.pem",
		"--feature-gates=ClusterTrustBundle=true", "--runtime-config=certificates.k8s.io/v1beta1=true",
		"--kubelet-client-certificate=kubelet-client.pem", "--kubelet-client-key=kubelet-client.pem"}
	c.apiServerFlags = append(c.apiServerFlags, MutatingPolicies(c.Lab)...)
	c.startAPI()
	c.startControllers("--use-service-account-credentials",
		"--kubeconfig="+c.Write("controller-manager.conf", c.kubeconfig("system:kube-controller-manager")))
	c.Start(c.Control, "kube-scheduler", "--leader-elect=false", "--secure-port=0",
		"--kubeconfig="+c.Write("scheduler.conf", c.kubeconfig("system:kube-scheduler")))
	c.Start(c.Control, "coredns", "-conf", c.Write("Corefile", fmt.Appendf(nil, ".:53 {\n kubernetes cluster.local {\n kubeconfig %s lab\n }\n}\n", c.Kubeconfig)))
	c.StartControlPlaneProxy()
}

// StartControlPlaneProxy starts the kube-proxy whose rules take the API server to ClusterIPs.
func (c *Cluster) StartControlPlaneProxy() {
	// The first node's folder is one that the machines' root can read.
	kubeconfig := c.Nodes[0].Write("/var/lib/control-plane/kube-proxy.conf", c.kubeconfig("system:kube-proxy"))
	c.controlProxy = c.Start(c.Control, c.control.asRoot([]string{"--net"}, kubeProxy(c.Nodes[0].Name, kubeconfig)...)...)
}

// StopControlPlaneProxy stops it, and leaves its rules to go stale.
func (c *Cluster) StopControlPlaneProxy() { c.controlProxy.Stop(syscall.SIGKILL) }

// ServeKubeletsAs has the API server present a certificate from the signer to kubelets. It loads it by itself.
func (c *Cluster) ServeKubeletsAs(signer *pkitest.Pair) {
	serving := signer.Issue(internalName)
	c.Write("internal.pem", append(pkitest.PEM(serving, signer), serving.KeyPEM()...))
}

// CallKubeletsAs restarts the API server with a kubelet client certificate of a user in no group.
func (c *Cluster) CallKubeletsAs(user string) {
	client := c.clientCertificate(user)
	c.Write("kubelet-client.pem", append(pkitest.PEM(client), client.KeyPEM()...))
	c.APIServer.Stop(syscall.SIGKILL)
	c.APIServer = c.StartAPIServer("6443", "--audit-log-path="+c.AuditLog)
}

func (c *Cluster) join(n *Node) {
	c.T.Helper()
	server := &clientcmdapi.Cluster{Server: APIServerURL, TLSServerName: internalName, CertificateAuthorityData: pkitest.PEM(c.Signer)}
	n.Write(KubeletConf, kubeconfigFor(server, c.clientCertificate("system:node:"+n.Name, "system:nodes")))
	n.Write("/etc/kubernetes/pki/ca.crt", pkitest.PEM(c.CA))
	n.Write(proxyConf, c.kubeconfig("system:kube-proxy"))
	n.start()
}

func (c *Cluster) nodesReady() error {
	list, err := c.Admin.CoreV1().Nodes().List(c.T.Context(), metav1.ListOptions{})
	if err != nil {
		return err
	}
	ready := slices.DeleteFunc(list.Items, func(n corev1.Node) bool { return len(n.Spec.Taints) > 0 })
	_, err = c.Admin.CoreV1().ServiceAccounts("default").Get(c.T.Context(), "default", metav1.GetOptions{})
	return cmp.Or(err, Expect(len(ready) == len(c.Nodes), "%d are ready", len(ready)))
}

func (c *Cluster) clientCertificate(user string, groups ...string) *pkitest.Pair {
	return c.CA.Issue(user, pkitest.Names(), func(p *pkitest.Pair) { p.Subject.Organization = groups })
}

func (c *Cluster) kubeconfig(user string) []byte {
	return kubeconfigFor(&clientcmdapi.Cluster{Server: APIServerURL, CertificateAuthorityData: pkitest.PEM(c.CA)}, c.clientCertificate(user))
}

func kubeconfigFor(server *clientcmdapi.Cluster, client *pkitest.Pair) []byte {
	return Must(clientcmd.Write(clientcmdapi.Config{
		Clusters:       map[string]*clientcmdapi.Cluster{"lab": server},
		AuthInfos:      map[string]*clientcmdapi.AuthInfo{"lab": {ClientCertificateData: pkitest.PEM(client), ClientKeyData: client.KeyPEM()}},
		Contexts:       map[string]*clientcmdapi.Context{"lab": {Cluster: "lab", AuthInfo: "lab"}},
		CurrentContext: "lab",
	}))
}
