package certificate

import (
	"context"
	"errors"
	"maps"
	"slices"
	"sync"

	networkingv1 "k8s.io/api/networking/v1"

	"github.com/blindspotexporter/blindspot-exporter/collectors"
	"github.com/blindspotexporter/blindspot-exporter/internal/facts"
	"github.com/blindspotexporter/blindspot-exporter/internal/finding"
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
		w.ingresses = append(w.ingresses, objects.NewWatch(cluster.Cache, resource, func(o *networkingv1.Ingress) (ingress, bool) {
			in := ingress{facts.Ref{Kind: "Ingress", Namespace: o.Namespace, Name: o.Name}, map[string][]string{}}
			for _, tls := range o.Spec.TLS {
				if tls.SecretName != "" {
					in.hosts[tls.SecretName] = append(in.hosts[tls.SecretName], tls.Hosts...)
				}
			}
			return in, len(in.hosts) > 0
		}))
	}
	for _, resource := range inScope(reader.config, facts.V1(facts.CertManagerGroup, "certificates")) {
		resource.Optional = true
		w.renewals = append(w.renewals, objects.NewWatch(cluster.Cache, resource, func(o *facts.ManagedCertificate) (renewal, bool) {
			return renewal{facts.Ref{Kind: secretKind, Namespace: o.Namespace, Name: o.Spec.SecretName}, o.Status.RenewalTime.Time, o.Status.NotAfter.Time}, !o.Status.RenewalTime.IsZero()
		}))
	}
	return w
}

// readCluster returns the cluster's items. It adds the rest to o.
func (c *collector) readCluster(ctx context.Context, round *collectors.Round, o *observation) []*item {
	read := func(watches objects.Watches[[]*item]) []*item {
		found, err := watches.Read(ctx)
		if !round.Usable(err) {
			o.incomplete = true
		} else if len(watches) > 0 {
			round.Checked()
		}
		return slices.Concat(found...)
	}
	items := append(read(c.watches.secrets), read(c.watches.configMaps)...)
	bundles, err := c.watches.trustBundles.Read(ctx)
	if !round.Usable(err) {
		o.incomplete = true
	}
	// A cluster may serve them in two versions.
	items = slices.AppendSeq(items, maps.Values(facts.Index(slices.Concat(bundles...), func(it *item) string { return it.Name })))
	if !c.config.Secrets {
		round.Skip(finding.Gap{Source: "secrets", Cause: finding.Disabled, Fix: "Certificates in Secrets are not checked. Pass --certificate.secrets, with --certificate.namespace if access is limited to some."})
	}

	hooks, hooksErr := c.cluster.Hooks(ctx)
	backends, backendsErr := c.cluster.Backends(ctx, hooks)
	items = append(items, hookItems(c.parser, hooks, backends)...)

	renewals, renewalsErr := c.watches.renewals.Read(ctx)
	o.renewals = facts.Index(renewals, func(r renewal) facts.Ref { return r.secret })
	var ingressesErr, eventsErr error
	o.ingresses, ingressesErr = c.watches.ingresses.Read(ctx)
	o.events, eventsErr = c.watches.events.Read(ctx)
	round.Usable(errors.Join(hooksErr, backendsErr, renewalsErr, ingressesErr, eventsErr))
	return items
}

// usage returns whether a Secret is used, or may be. Pods are watched only once it is first asked.
func (c *collector) usage(ctx context.Context, round *collectors.Round, o observation) func(facts.Ref) bool {
	known := sync.OnceValue(func() map[facts.Ref]bool {
		pods, podsErr := c.cluster.Pods.Read(ctx)
		_, ingressesErr := c.watches.ingresses.Read(ctx)
		if !round.Usable(errors.Join(podsErr, ingressesErr)) {
			return nil
		}
		used := map[facts.Ref]bool{}
		use := func(namespace, name string) {
			used[facts.Ref{Kind: secretKind, Namespace: namespace, Name: name}] = true
		}
		for _, pod := range pods {
			for _, name := range pod.Secrets {
				use(pod.Namespace, name)
			}
		}
		for _, in := range o.ingresses {
			for name := range in.hosts {
				use(in.Namespace, name)
			}
		}
		for _, it := range o.items {
			if it.Kind == secretKind && it.path != nil && it.main().IsCA && len(it.main().Names) == 0 {
				use(it.Namespace, it.Name)
			}
		}
		return used
	})
	return func(secret facts.Ref) bool { return known() == nil || known()[secret] }
}
