package webhook

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apiserver/pkg/admission"

	"github.com/blindspotexporter/blindspot-exporter/internal/facts"
	"github.com/blindspotexporter/blindspot-exporter/internal/source"
)

// plan is a dry run that a hook matches.
type plan facts.DryRun

func (p plan) String() string {
	if p.Name == "" {
		return "creating " + describeResource(p.Resource)
	}
	return fmt.Sprintf("patching %s %s", p.Resource.GroupResource(), strings.TrimPrefix(p.Resource.Namespace+"/"+p.Name, "/"))
}

func describeResource(r facts.Resource) string {
	if r.Namespace == "" {
		return r.GroupResource().String()
	}
	return r.GroupResource().String() + " in namespace " + r.Namespace
}

// planner finds, within one round, dry runs that the exporter has the right to send.
type planner struct {
	cluster    *source.Cluster
	discovery  *discovery
	rights     *rights
	namespaces map[string]facts.Namespace
	// aggregated holds the "version.group" of APIs whose servers may not honour dryRun.
	aggregated map[string]bool
}

// plan prefers an empty patch, since an object that exists is valid, and reaches validating hooks.
// It never deletes. Without a plan, it returns the rights that might give one.
func (p *planner) plan(ctx context.Context, hook facts.Hook) (found *plan, missing string) {
	const mostTries = 8
	resources := p.writable(ctx, hook)
	tries := 0
	for _, operation := range []admission.Operation{admission.Update, admission.Create} {
		for _, resource := range resources {
			r, ok := p.requestFor(hook, operation, resource)
			if !ok {
				continue
			}
			if lacking := p.lacks(ctx, r); lacking != "" {
				missing = cmp.Or(missing, lacking)
				continue
			}
			if operation == admission.Create {
				return &plan{Resource: r.collection(), Object: madeUp(resource, r)}, ""
			}
			if tries++; tries > mostTries {
				break
			}
			if found := p.existing(ctx, hook, r); found != nil {
				return found, ""
			}
		}
	}
	return nil, missing
}

// writable puts first the resources that every cluster has, and whose made-up objects are valid.
func (p *planner) writable(ctx context.Context, hook facts.Hook) []apiResource {
	resources := slices.DeleteFunc(p.discovery.near(ctx, hook.Admission.Rules), func(r apiResource) bool {
		stored := slices.Contains(r.Verbs, "list") && slices.Contains(r.Verbs, "patch") && slices.Contains(r.Verbs, "create")
		return !stored || p.aggregated[r.in.Version+"."+r.in.Group] || r.in.Group == "admissionregistration.k8s.io" // hooks never see those
	})
	preferred := []string{"namespaces", "pods", "serviceaccounts", "configmaps"} // the best last
	slices.SortStableFunc(resources, func(a, b apiResource) int { return slices.Index(preferred, b.Name) - slices.Index(preferred, a.Name) })
	return resources
}

// requestFor picks labels and a namespace that the hook's selectors match.
func (p *planner) requestFor(hook facts.Hook, operation admission.Operation, resource apiResource) (request, bool) {
	r := request{operation: operation, resource: resource.in.WithResource(resource.Name), labels: satisfying(hook.Admission.ObjectSelector)}
	if !resource.Namespaced {
		if r.isNamespace() {
			maps.Copy(r.labels, satisfying(hook.Admission.NamespaceSelector))
		}
		return r, matches(hook, r)
	}
	if r.namespace.Name = metav1.NamespaceDefault; !matchesRules(hook.Admission, r) {
		return r, false
	}
	for _, name := range append([]string{metav1.NamespaceDefault}, slices.Sorted(maps.Keys(p.namespaces))...) {
		var exists bool
		if r.namespace, exists = p.namespaces[name]; exists && r.namespace.Deleted.IsZero() && matches(hook, r) {
			return r, true
		}
	}
	return r, false
}

func (p *planner) lacks(ctx context.Context, r request) string {
	verbs := []string{"create"}
	if r.operation == admission.Update {
		verbs = []string{"list", "patch"}
	}
	for _, verb := range verbs {
		right := facts.Access{Verb: verb, Group: r.resource.Group, Resource: r.resource.Resource, Namespace: r.namespace.Name}
		if allowed, _ := p.rights.has(ctx, right); !allowed {
			return strings.Join(verbs, " and ") + " " + r.resource.GroupResource().String()
		}
	}
	return ""
}

// existing looks for an object that the hook matches: in the request's namespace, and then in all.
func (p *planner) existing(ctx context.Context, hook facts.Hook, r request) *plan {
	selector, err := metav1.LabelSelectorAsSelector(cmp.Or(hook.Admission.ObjectSelector, &metav1.LabelSelector{}))
	if err != nil {
		return nil
	}
	everywhere := r
	everywhere.namespace = facts.Namespace{}
	for i, scope := range []request{r, everywhere} {
		if i > 0 && (r.namespace.Name == "" || p.lacks(ctx, scope) != "") {
			break
		}
		collection := scope.collection()
		collection.Labels = selector.String()
		objects, _ := p.cluster.FirstObjects(ctx, collection)
		for _, object := range objects {
			r := r
			r.namespace, r.labels = p.namespaces[object.Namespace], object.Labels
			if object.DeletionTimestamp == nil && r.namespace.Name == object.Namespace && matches(hook, r) {
				return &plan{Resource: r.collection(), Name: object.Name}
			}
		}
	}
	return nil
}

// satisfying returns labels that meet what a selector demands to be there.
func satisfying(selector *metav1.LabelSelector) labels.Set {
	set := labels.Set{}
	if selector == nil {
		return set
	}
	for _, expression := range selector.MatchExpressions {
		switch expression.Operator {
		case metav1.LabelSelectorOpExists:
			set[expression.Key] = cmp.Or(set[expression.Key], "true")
		case metav1.LabelSelectorOpIn:
			set[expression.Key] = expression.Values[0] // the API server has validated it
		default:
		}
	}
	maps.Copy(set, selector.MatchLabels)
	return set
}

// madeUp returns an object with only its metadata, or a pod that every Pod Security level admits.
func madeUp(resource apiResource, r request) []byte {
	object := struct {
		metav1.PartialObjectMetadata
		Spec *corev1.PodSpec `json:"spec,omitempty"`
	}{}
	object.APIVersion, object.Kind = resource.in.String(), resource.Kind
	object.Name, object.Namespace, object.Labels = probeName, r.namespace.Name, r.labels
	if r.isNamespace() { // the API server sets that label from the name
		object.Name = cmp.Or(r.labels[corev1.LabelMetadataName], probeName)
	}
	if resource.Name == "pods" && resource.in.Group == "" {
		object.Spec = &corev1.PodSpec{Containers: []corev1.Container{{Name: "probe", Image: probeName, SecurityContext: &corev1.SecurityContext{
			RunAsNonRoot: new(true), AllowPrivilegeEscalation: new(false),
			Capabilities:   &corev1.Capabilities{Drop: []corev1.Capability{"ALL"}},
			SeccompProfile: &corev1.SeccompProfile{Type: corev1.SeccompProfileTypeRuntimeDefault},
		}}}}
	}
	encoded, _ := json.Marshal(object) // plain data
	return encoded
}
