package lab

import (
	"crypto/x509"
	"encoding/base64"
	"encoding/pem"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"time"

	authenticationv1 "k8s.io/api/authentication/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"

	"github.com/blindspotexporter/blindspot-exporter/internal/pki/pkitest"
	"github.com/blindspotexporter/blindspot-exporter/internal/source/apiserver"
)

// NodeName is the name of the lab's node.
const NodeName = "node-1"

// APIServerURL is where every host reaches the API server.
const APIServerURL = "https://" + APIServerIP + ":6443"

const adminToken = "lab-admin"

// MutatingPolicies returns the flags with which an API server before 1.36 serves MutatingAdmissionPolicies.
// Before 1.34 they have no beta, and the gate alone would keep the server from starting.
func MutatingPolicies(l *Lab) []string {
	var minor int
	Must(fmt.Sscanf(l.Control.Run("", "kube-apiserver", "--version"), "Kubernetes v1.%d", &minor))
	if minor < 34 {
		return nil
	}
	return []string{"--feature-gates=MutatingAdmissionPolicy=true", "--runtime-config=admissionregistration.k8s.io/v1beta1=true"}
}

// startAPI starts etcd and the API server.
func (l *Lab) startAPI() {
	l.T.Helper()
	l.Write("ca.crt", pkitest.PEM(l.CA))
	l.ServeAs(l.CA)
	signing := l.CA.Issue("service-accounts")
	l.Write("sa.key", signing.KeyPEM())
	l.Write("sa.pub", pem.EncodeToMemory(&pem.Block{Type: "PUBLIC KEY", Bytes: Must(x509.MarshalPKIXPublicKey(signing.Key.Public()))}))
	l.Write("tokens.csv", []byte(adminToken+",admin,admin,system:masters\n"))
	l.Write("audit-policy.yaml", []byte("apiVersion: audit.k8s.io/v1\nkind: Policy\nomitStages: [RequestReceived]\nrules: [{level: Metadata}]\n"))
	l.Kubeconfig = l.WriteKubeconfig("admin.kubeconfig", APIServerURL, l.CA, adminToken)
	l.Config = l.ConfigFor(adminToken)
	l.Admin = Must(kubernetes.NewForConfig(l.Config))
	l.dynamic = Must(dynamic.NewForConfig(l.Config))

	l.Etcd = l.Start(l.Control, "etcd", "--data-dir=etcd", "--unsafe-no-fsync", "--quota-backend-bytes=8000000000",
		"--listen-client-urls=http://127.0.0.1:2379", "--advertise-client-urls=http://127.0.0.1:2379",
		"--listen-peer-urls=http://127.0.0.1:2380", "--initial-advertise-peer-urls=http://127.0.0.1:2380", "--initial-cluster=default=http://127.0.0.1:2380")
	l.APIServer = l.StartAPIServer("6443", "--audit-log-path="+l.AuditLog)
}

func (l *Lab) startControllers(flags ...string) {
	l.Start(l.Control, append([]string{"kube-controller-manager", "--leader-elect=false", "--secure-port=0",
		"--root-ca-file=ca.crt", "--service-account-private-key-file=sa.key", "--kube-api-qps=200", "--kube-api-burst=400"}, flags...)...)
	l.Namespace("default")
}

// registerNode makes the Node that the lab's pods claim to run on.
func (l *Lab) registerNode() {
	l.Apply(fmt.Sprintf(`{apiVersion: v1, kind: Node, metadata: {name: %s},
		status: {addresses: [{type: InternalIP, address: %s}], daemonEndpoints: {kubeletEndpoint: {Port: 10250}}, conditions: [{type: Ready, status: "True"}]}}`, NodeName, NodeIP))
	l.Eventually("the node to lose its not-ready taint", func() error {
		_, err := l.Admin.CoreV1().Nodes().Patch(l.T.Context(), NodeName, types.MergePatchType, []byte(`{"spec": {"taints": null}}`), metav1.PatchOptions{})
		return err
	})
}

// ServeAs writes a serving certificate from the CA, which running API servers load by themselves.
func (l *Lab) ServeAs(ca *pkitest.Pair) {
	serving := ca.Issue("kube-apiserver", pkitest.Names(APIServerIP, "kubernetes.default.svc", kubernetesServiceIP))
	l.Write("apiserver.pem", append(pkitest.PEM(serving), serving.KeyPEM()...))
}

// StartAPIServer starts an API server on the lab's etcd, and waits until it is ready.
func (l *Lab) StartAPIServer(port string, flags ...string) *Process {
	l.T.Helper()
	if l.options.APIServer != nil {
		flags = append(l.options.APIServer(l), flags...)
	}
	isFlag := func(word string) bool { return strings.HasPrefix(word, "-") }
	process := l.Start(l.Control, slices.Concat(economicalEnvironment(), slices.DeleteFunc(slices.Clone(flags), isFlag), []string{
		"kube-apiserver", "--etcd-servers=http://127.0.0.1:2379", "--bind-address=" + APIServerIP, "--advertise-address=" + APIServerIP, "--secure-port=" + port,
		"--tls-cert-file=apiserver.pem", "--tls-private-key-file=apiserver.pem", "--client-ca-file=ca.crt", "--token-auth-file=tokens.csv",
		"--service-account-issuer=https://kubernetes.default.svc", "--service-account-key-file=sa.pub", "--service-account-signing-key-file=sa.key",
		"--authorization-mode=Node,RBAC", "--service-cluster-ip-range=" + serviceCIDR,
		"--allow-privileged", "--kubelet-preferred-address-types=InternalIP", "--audit-policy-file=audit-policy.yaml",
	}, economicalFlags(), l.apiServerFlags, slices.DeleteFunc(flags, func(word string) bool { return !isFlag(word) }))...)

	config := l.ConfigFor(adminToken)
	config.Host, config.TLSClientConfig = "https://"+APIServerIP+":"+port, rest.TLSClientConfig{Insecure: true}
	client := Must(kubernetes.NewForConfig(config))
	l.Eventually("the API server", func() error {
		if process.Exited() {
			l.T.Fatalf("kube-apiserver has exited")
		}
		return client.RESTClient().Get().AbsPath("/readyz").Do(l.T.Context()).Error()
	})
	return process
}

// ConfigFor returns a client configuration that calls from the node, with a bearer token.
func (l *Lab) ConfigFor(token string) *rest.Config {
	return &rest.Config{
		Host: APIServerURL, BearerToken: token, TLSClientConfig: rest.TLSClientConfig{CAData: pkitest.PEM(l.CA)},
		Dial: l.Node.Dial, QPS: -1, WarningHandler: rest.NoWarnings{},
	}
}

// WriteKubeconfig writes a kubeconfig that trusts one CA, and returns its path.
func (l *Lab) WriteKubeconfig(name, server string, ca *pkitest.Pair, token string) string {
	return l.Write(name, fmt.Appendf(nil, `apiVersion: v1
kind: Config
clusters: [{name: lab, cluster: {server: %q, certificate-authority-data: %s}}]
users: [{name: lab, user: {token: %q}}]
contexts: [{name: lab, context: {cluster: lab, user: lab}}]
current-context: lab
`, server, base64.StdEncoding.EncodeToString(pkitest.PEM(ca)), token))
}

// Token creates a service account, if need be, and returns a token for it.
func (l *Lab) Token(namespace, account string) string {
	l.T.Helper()
	accounts := l.Admin.CoreV1().ServiceAccounts(namespace)
	_, _ = accounts.Create(l.T.Context(), &corev1.ServiceAccount{ObjectMeta: metav1.ObjectMeta{Name: account}}, metav1.CreateOptions{})
	token, err := accounts.CreateToken(l.T.Context(), account, &authenticationv1.TokenRequest{}, metav1.CreateOptions{})
	Check(l.T, err)
	return token.Status.Token
}

// As returns a client for a service account.
func (l *Lab) As(namespace, account string) *kubernetes.Clientset {
	return Must(kubernetes.NewForConfig(l.ConfigFor(l.Token(namespace, account))))
}

// Client returns the exporter's own client for the lab, for tests of what it stores.
func (l *Lab) Client() *apiserver.Client {
	return apiserver.New(apiserver.Options{Enabled: true, Kubeconfig: l.Kubeconfig, Dial: l.Node.Dial, Interval: time.Second, Logger: slog.Default()})
}
