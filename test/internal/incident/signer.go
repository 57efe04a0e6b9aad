package incident

import (
	"crypto/tls"
	"net/http"
	"sync/atomic"

	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/blindspotexporter/blindspot-exporter/internal/pki/pkitest"
	"github.com/blindspotexporter/blindspot-exporter/test/internal/lab"
)

// Names of the two signers. The operator appends the time of creation.
const (
	OldSigner = "loadbalancer-serving-signer@1600000000"
	NewSigner = "loadbalancer-serving-signer@1710747228"
)

// Signer is an upgrade that recreates the signer of the API's internal load balancer.
type Signer struct {
	lab *lab.Lab
	// Kubeconfig is the node's, which trusts the old signer.
	Kubeconfig string
	old        *pkitest.Pair
	served     atomic.Pointer[tls.Certificate]
}

// NewSignerIncident sets up a ten-year signer in its fourth year, and a node that trusts it.
func NewSignerIncident(l *lab.Lab) *Signer {
	s := &Signer{lab: l, old: pkitest.NewCA(OldSigner, pkitest.Valid(-3*pkitest.Year, 7*pkitest.Year))}
	l.Namespace("kube-apiserver-operator")
	s.install(s.old, "SecretTypeTLS")
	l.Control.Serve(lab.APIServerIP+":7443", s.served.Load, http.HandlerFunc(func(http.ResponseWriter, *http.Request) {}))
	s.Kubeconfig = l.WriteKubeconfig("node/kubeconfig", "https://"+lab.APIServerIP+":7443", s.old, "kubelet")
	lab.Check(l.T, s.call())
	return s
}

// install deletes and recreates the Secret, as its type cannot be edited.
func (s *Signer) install(signer *pkitest.Pair, secretType string) {
	secret := lab.Secret("kube-apiserver-operator", "loadbalancer-serving-signer", secretType, lab.TLSData(signer))
	s.lab.Delete(secret)
	s.lab.Apply(secret)
	s.served.Store(signer.Issue("api-int", pkitest.Names(lab.APIServerIP)).TLS(signer))
}

// call makes a new connection as a client on the node would.
func (s *Signer) call() error {
	config := lab.Must(clientcmd.BuildConfigFromFlags("", s.Kubeconfig))
	config.Dial = s.lab.Node.Dial
	return lab.Must(kubernetes.NewForConfig(config)).RESTClient().Get().AbsPath("/healthz").Do(s.lab.T.Context()).Error()
}

// Break replaces the signer, and shows that the node no longer trusts the server.
func (s *Signer) Break() {
	s.install(pkitest.NewCA(NewSigner), "kubernetes.io/tls")
	lab.Check(s.lab.T, lab.ErrorContains(s.call(), "certificate signed by unknown authority"))
}

// Fix restores the old signer from a backup.
func (s *Signer) Fix() {
	s.install(s.old, "kubernetes.io/tls")
	lab.Check(s.lab.T, s.call())
}
