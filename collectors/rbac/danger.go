package rbac

import (
	"slices"
	"strings"

	rbacv1 "k8s.io/api/rbac/v1"

	"github.com/blindspotexporter/blindspot-exporter/internal/facts"
)

// frontProxyConfig is the ConfigMap of CAs that every aggregated server reads.
const frontProxyConfig = "extension-apiserver-authentication"

// danger returns the warning about a right, which is "" only for one that is known to be harmless.
func danger(a facts.Access) string {
	if harmlessRight(a) {
		return ""
	}
	if power := powerOf(a); power != "" {
		return "that is dangerous, since it lets the holder " + power
	}
	if reads(a) {
		return "that may be dangerous, since what it reads can be confidential"
	}
	return "that may be dangerous, since it changes the cluster"
}

func reads(a facts.Access) bool { return slices.Contains([]string{"get", "list", "watch"}, a.Verb) }

func impersonates(a facts.Access) bool { return strings.HasPrefix(a.Verb, "impersonate") }

// harmlessRight is the short list. Pods, workloads and ConfigMaps are not on it, since people put passwords in them.
func harmlessRight(a facts.Access) bool {
	kind := strings.TrimSuffix(resourceOf(a)+"."+a.Group, ".")
	switch {
	case a.Resource == "":
		return a.Verb == "get" && slices.Contains([]string{"/healthz", "/livez", "/readyz", "/version", "/metrics", "/metrics/slis"}, a.Path)
	case kind == "events", kind == "events.events.k8s.io":
		return reads(a) || a.Verb == "create" || a.Verb == "patch"
	case kind == "configmaps":
		return reads(a) && a.Namespace == "kube-system" && a.Name == frontProxyConfig
	}
	return reads(a) && slices.Contains([]string{
		"nodes", "namespaces", "services", "endpoints", "endpointslices.discovery.k8s.io", "leases.coordination.k8s.io",
		"ingressclasses.networking.k8s.io", "storageclasses.storage.k8s.io", "customresourcedefinitions.apiextensions.k8s.io",
		"nodes.metrics.k8s.io", "pods.metrics.k8s.io",
	}, kind)
}

// powerOf says what a right lets its holder do, if that is more than it seems.
func powerOf(a facts.Access) string {
	is := func(resources ...string) bool { return slices.Contains(resources, resourceOf(a)) }
	switch {
	case impersonates(a):
		return "act as others"
	case a.Resource == "secrets", a.Subresource == "token":
		return "obtain credentials"
	case slices.Contains([]string{"exec", "attach", "portforward", "proxy", "ephemeralcontainers"}, a.Subresource):
		return "reach into pods or nodes"
	case reads(a):
		return ""
	case strings.HasPrefix(a.Verb, "delete"):
		return "remove what others depend on"
	case a.Verb == "escalate", a.Verb == "bind", a.Group == rbacv1.GroupName:
		return "grant rights"
	case a.Group == "admissionregistration.k8s.io", a.Subresource == "approval":
		return "take over admission or certificates"
	case is("pods", "replicationcontrollers", "deployments", "daemonsets", "statefulsets", "replicasets", "jobs", "cronjobs"):
		return "run pods as any account in the namespace"
	case is("namespaces"):
		return "switch off Pod Security"
	case is("persistentvolumes"):
		return "mount a node's files"
	case is("apiservices"):
		return "redirect an API to itself"
	}
	return ""
}
