// Package kube is the cluster as a source: one client, and watches that keep
// only the facts that collectors judge. A watch starts when it is first read.
package kube

import (
	"context"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"os"
	"sync/atomic"
	"time"

	admissionregistrationv1 "k8s.io/api/admissionregistration/v1"
	appsv1 "k8s.io/api/apps/v1"
	authorizationv1 "k8s.io/api/authorization/v1"
	batchv1 "k8s.io/api/batch/v1"
	certificatesv1 "k8s.io/api/certificates/v1"
	certificatesv1beta1 "k8s.io/api/certificates/v1beta1"
	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	networkingv1 "k8s.io/api/networking/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/serializer"
	_ "k8s.io/client-go/plugin/pkg/client/auth" // the auth providers that kubectl knows
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	apiregistrationv1 "k8s.io/kube-aggregator/pkg/apis/apiregistration/v1"

	"github.com/blindspotexporter/blindspot-exporter/internal/finding"
)

// Options say which cluster to read.
type Options struct {
	Enabled    bool
	Kubeconfig string
	Context    string
	UserAgent  string
	// Interval is how often collectors run. Failed watches retry at least this often.
	Interval time.Duration
	Logger   *slog.Logger
	// Dial, if set, replaces the network.
	Dial func(ctx context.Context, network, address string) (net.Conn, error)
}

// Cluster reads one cluster. If there is none, every read returns a gap that says why.
type Cluster struct {
	options Options
	// lifetime ends the watches, which outlive the round that starts them.
	lifetime context.Context
	// conn is nil until the kubeconfig has loaded, and is replaced when its CA or credentials fail.
	conn     atomic.Pointer[connection]
	health   health
	refusals refusals
	samples  samples

	Namespaces *Watch[Namespace]
	Pods       *Watch[*Pod]
	Events     *Watch[Event]
	Roles      Watches[Role]
	Bindings   Watches[Binding]
	Workloads  Watches[*Workload]
	// FailedJobPods are apart from Pods, which have not finished.
	FailedJobPods *Watch[*Pod]

	hooks          Watches[[]Hook]
	services       *Watch[service]
	endpointSlices *Watch[endpointSlice]
}

// New returns a cluster that has not been contacted yet.
func New(ctx context.Context, options Options) *Cluster {
	c := &Cluster{options: options, lifetime: ctx, refusals: refusals{rights: map[Access]refusal{}}}
	c.Namespaces = watchNamespaces(c)
	c.Pods, c.FailedJobPods, c.Events = watchPods(c), watchFailedJobPods(c), watchEvents(c)
	c.Roles, c.Bindings = watchRoles(c), watchBindings(c)
	c.Workloads = watchWorkloads(c)
	c.hooks = watchHooks(c)
	c.services, c.endpointSlices = watchServices(c), watchEndpointSlices(c)
	return c
}

func (c *Cluster) connect() (*connection, error) {
	if c.conn.Load() == nil {
		conn, err := connect(c.options)
		if err != nil {
			return nil, err
		}
		c.conn.CompareAndSwap(nil, conn)
	}
	return c.conn.Load(), nil
}

// reconnect reads the CA and the credentials again, in case they were replaced.
func (c *Cluster) reconnect() {
	if conn, err := connect(c.options); err == nil {
		c.conn.Store(conn)
	}
}

type connection struct {
	config    *rest.Config
	namespace string
	api       *rest.RESTClient
	// fresh opens a new HTTP/1.1 connection for every request.
	fresh *http.Client
}

func connect(options Options) (*connection, error) {
	if !options.Enabled {
		return nil, &finding.Gap{Source: finding.APIServer, Cause: finding.Disabled, Fix: "Remove --no-cluster to read the cluster."}
	}
	rules := clientcmd.NewDefaultClientConfigLoadingRules()
	rules.ExplicitPath, rules.MigrationRules, rules.WarnIfAllMissing = options.Kubeconfig, nil, false
	loader := clientcmd.NewNonInteractiveDeferredLoadingClientConfig(rules, &clientcmd.ConfigOverrides{CurrentContext: options.Context})
	config, err := loader.ClientConfig()
	if clientcmd.IsEmptyConfig(err) {
		return nil, &finding.Gap{Source: finding.APIServer, Cause: finding.NotConfigured, Fix: "No kubeconfig with a current context was found. Pass --kubeconfig and --context, set KUBECONFIG, or run in a pod."}
	}
	var conn *connection
	if err == nil {
		config.UserAgent, config.Dial = options.UserAgent, options.Dial
		conn, err = newConnection(config)
	}
	if err != nil {
		return nil, &finding.Gap{Source: finding.APIServer, Cause: finding.Unreadable, Fix: fmt.Sprintf("The kubeconfig cannot be used (%v). Correct it, or choose another with --kubeconfig and --context.", err)}
	}
	conn.namespace, _, _ = loader.Namespace()
	return conn, nil
}

func newConnection(config *rest.Config) (*connection, error) {
	scheme := runtime.NewScheme()
	builder := runtime.NewSchemeBuilder(
		admissionregistrationv1.AddToScheme, apiextensionsv1.AddToScheme, apiregistrationv1.AddToScheme,
		appsv1.AddToScheme, authorizationv1.AddToScheme, batchv1.AddToScheme, certificatesv1.AddToScheme,
		certificatesv1beta1.AddToScheme, corev1.AddToScheme, discoveryv1.AddToScheme, networkingv1.AddToScheme, rbacv1.AddToScheme,
		addCertManager,
	)
	if err := builder.AddToScheme(scheme); err != nil {
		return nil, err
	}
	if config.CAFile != "" && len(config.CAData) == 0 { // client-go would keep using its cached copy
		ca, err := os.ReadFile(config.CAFile)
		if err != nil {
			return nil, err
		}
		config.CAData, config.CAFile = ca, ""
	}
	config.GroupVersion = &corev1.SchemeGroupVersion
	config.NegotiatedSerializer = serializer.NewCodecFactory(scheme).WithoutConversion()
	config.ContentType = runtime.ContentTypeJSON
	config.AcceptContentTypes = runtime.ContentTypeProtobuf + "," + runtime.ContentTypeJSON
	config.QPS, config.Burst = 50, 100
	config.WarningHandler = rest.NoWarnings{}
	api, err := rest.RESTClientFor(config)
	if err != nil {
		return nil, err
	}

	http1 := rest.CopyConfig(config)
	http1.NextProtos = []string{"http/1.1"}
	fresh, err := rest.HTTPClientFor(http1)
	if err != nil {
		return nil, err
	}
	return &connection{config: config, api: api, fresh: &http.Client{
		Transport:     fresh.Transport,
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}}, nil
}
