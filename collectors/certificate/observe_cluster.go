package certificate

import (
	"context"
	"maps"
	"slices"

	certificatesv1 "k8s.io/api/certificates/v1"
	certificatesv1beta1 "k8s.io/api/certificates/v1beta1"
	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"

	"github.com/blindspotexporter/blindspot-exporter/internal/facts"
	"github.com/blindspotexporter/blindspot-exporter/internal/source"
	"github.com/blindspotexporter/blindspot-exporter/internal/source/objects"
)

// watches are those that only this collector needs.
type watches struct {
	events                            *objects.Watch[facts.Event]
	secrets, configMaps, trustBundles objects.Watches[[]*item]
	ingresses                         objects.Watches[ingress]
	renewals                          objects.Watches[renewal]
}

func newWatches(reader objectReader, cluster *source.Cluster) watches {
	w := watches{events: cluster.WatchEvents("x509:"), trustBundles: reader.watchTrustBundles(cluster)}
	if reader.config.ConfigMaps {
		w.configMaps = reader.watchConfigMaps(cluster)
	}
	if !reader.config.Secrets {
		return w
	}
	w.secrets = reader.watchSecrets(cluster)
	for _, resource := range inScope(reader.config, facts.V1(networkingv1.GroupName, "ingresses")) {
		w.ingresses = append(w.ingresses, objects.NewWatch(cluster.Cache, resource, projectIngress))
	}
	for _, resource := range inScope(reader.config, facts.V1(facts.CertManagerGroup, "certificates")) {
		resource.Optional = true
		w.renewals = append(w.renewals, objects.NewWatch(cluster.Cache, resource, projectRenewal))
	}
	return w
}

func (w watches) start() {
	w.secrets.Start()
	w.configMaps.Start()
	w.trustBundles.Start()
	w.renewals.Start()
	w.ingresses.Start()
	w.events.Start()
}

// readCluster returns the cluster's items. It adds the rest to o.
func (ob *observer) readCluster(ctx context.Context, o *observation) []*item {
	w := ob.watches
	w.start()
	o.hooks = ob.cluster.ObserveHooks(ctx)
	backends := ob.cluster.ObserveBackends(ctx, o.hooks.Value)
	secrets, configMaps, trustBundles := w.secrets.Observe(ctx), w.configMaps.Observe(ctx), w.trustBundles.Observe(ctx)
	o.secrets, o.configMaps = secrets.Readings, configMaps.Readings
	o.trustBundles, o.backends = trustBundles.Readings, backends.Readings

	renewals := w.renewals.Observe(ctx)
	o.renewals.Value = facts.Index(renewals.Value, func(r renewal) facts.Ref { return r.secret })
	o.renewals.Readings = renewals.Readings
	o.ingresses, o.events = w.ingresses.Observe(ctx), w.events.Observe(ctx)

	items := append(slices.Concat(secrets.Value...), slices.Concat(configMaps.Value...)...)
	// A cluster may serve ClusterTrustBundles in two versions.
	byName := facts.Index(slices.Concat(trustBundles.Value...), func(it *item) string { return it.Name })
	items = slices.AppendSeq(items, maps.Values(byName))
	return append(items, hookItems(ob.parser, o.hooks.Value, backends.Value)...)
}

// inScope returns the resource once for each namespace in scope, or once for all.
func inScope(config Config, resource facts.Resource) (resources []facts.Resource) {
	for _, namespace := range slices.Compact(slices.Sorted(slices.Values(config.Namespaces))) {
		resource.Namespace = namespace
		resources = append(resources, resource)
	}
	if resources == nil {
		return []facts.Resource{resource}
	}
	return resources
}

func (r objectReader) watchSecrets(cluster *source.Cluster) (watches objects.Watches[[]*item]) {
	// The server filters by type, so Helm's large release Secrets are never even sent.
	selectors := []string{"type=" + string(corev1.SecretTypeTLS), "type=" + legacyTLSType}
	if len(r.config.SecretKeys) > 0 {
		selectors = []string{"type!=helm.sh/release.v1"}
	}
	for _, resource := range inScope(r.config, facts.Core("secrets")) {
		for _, resource.Fields = range selectors {
			resource.Labels = r.config.Selector
			watches = append(watches, objects.NewWatch(cluster.Cache, resource, r.secret))
		}
	}
	return watches
}

func (r objectReader) watchConfigMaps(cluster *source.Cluster) (watches objects.Watches[[]*item]) {
	for _, resource := range inScope(r.config, facts.Core("configmaps")) {
		resource.Labels, resource.Page = r.config.Selector, 50
		watches = append(watches, objects.NewWatch(cluster.Cache, resource, r.configMap))
	}
	return watches
}

func (r objectReader) watchTrustBundles(cluster *source.Cluster) objects.Watches[[]*item] {
	stable := facts.V1(certificatesv1.GroupName, "clustertrustbundles")
	stable.Optional = true
	beta := stable
	beta.Version = "v1beta1"
	return objects.Watches[[]*item]{
		objects.NewWatch(cluster.Cache, stable, func(o *certificatesv1.ClusterTrustBundle) ([]*item, bool) {
			return r.trustBundle(o, o.Spec.TrustBundle)
		}),
		objects.NewWatch(cluster.Cache, beta, func(o *certificatesv1beta1.ClusterTrustBundle) ([]*item, bool) {
			return r.trustBundle(o, o.Spec.TrustBundle)
		}),
	}
}
