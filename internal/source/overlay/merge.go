package overlay

import (
	"cmp"
	"maps"
	"reflect"
	"time"

	admissionregistrationv1 "k8s.io/api/admissionregistration/v1"
	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/sets"
	apiregistrationv1 "k8s.io/kube-aggregator/pkg/apis/apiregistration/v1"
	"k8s.io/pod-security-admission/api"
	"k8s.io/pod-security-admission/policy"

	"github.com/blindspotexporter/blindspot-exporter/internal/facts"
	"github.com/blindspotexporter/blindspot-exporter/internal/manifest"
)

// merge returns what an object would be once its manifest is applied. Live is nil if it does not exist yet.
// The manifest has the last word on the spec. What controllers write stays, unless the manifest replaces it.
func merge(planned, live manifest.APIObject, now time.Time) manifest.APIObject {
	o := deepCopy(planned)
	setStatus(o, nil) // a manifest may have been saved from the cluster
	if live == nil {
		o.SetCreationTimestamp(metav1.NewTime(now))
		return o
	}
	o.SetCreationTimestamp(live.GetCreationTimestamp())
	o.SetGeneration(live.GetGeneration())
	o.SetOwnerReferences(live.GetOwnerReferences())
	o.SetLabels(union(live.GetLabels(), o.GetLabels()))
	o.SetAnnotations(union(live.GetAnnotations(), o.GetAnnotations()))
	o.SetManagedFields(live.GetManagedFields())
	if _, isJob := o.(*batchv1.Job); !isJob && !changesConfinement(o, live) { // a Job is made anew
		setStatus(o, live)
	}
	keepInjected(o, live)
	switch o := o.(type) {
	case *corev1.Secret:
		// A chart leaves empty what a controller fills in.
		maps.DeleteFunc(o.Data, func(key string, value []byte) bool { return len(value) == 0 && len(as(o, live).Data[key]) > 0 })
		o.Data = union(as(o, live).Data, o.Data)
	case *corev1.ConfigMap:
		if len(o.Data)+len(o.BinaryData) == 0 {
			o.Data, o.BinaryData = as(o, live).Data, as(o, live).BinaryData
		}
	case *corev1.Service:
		o.Spec.ClusterIP, o.Spec.IPFamilies = cmp.Or(o.Spec.ClusterIP, as(o, live).Spec.ClusterIP), as(o, live).Spec.IPFamilies
	case *appsv1.Deployment:
		o.Spec.Replicas = cmp.Or(o.Spec.Replicas, as(o, live).Spec.Replicas)
	case *appsv1.StatefulSet:
		o.Spec.Replicas = cmp.Or(o.Spec.Replicas, as(o, live).Spec.Replicas)
	case *rbacv1.ClusterRole:
		if o.AggregationRule != nil {
			o.Rules = as(o, live).Rules
		}
	}
	return o
}

func deepCopy(o manifest.APIObject) manifest.APIObject { return as(o, o.DeepCopyObject()) }

// as returns an object as the type of another of its kind.
func as[T runtime.Object](_ T, object runtime.Object) T {
	typed, _ := object.(T)
	return typed
}

func union[V string | []byte](earlier, later map[string]V) map[string]V {
	all := make(map[string]V, len(earlier)+len(later))
	maps.Copy(all, earlier)
	maps.Copy(all, later)
	return all
}

// setStatus copies the status of any kind that has one, or with nil clears it.
func setStatus(o, from manifest.APIObject) {
	status := reflect.ValueOf(o).Elem().FieldByName("Status")
	switch {
	case !status.IsValid():
	case from == nil:
		status.SetZero()
	default:
		status.Set(reflect.ValueOf(from).Elem().FieldByName("Status"))
	}
}

// changesConfinement reports whether Pod Security would judge a workload's new pods otherwise than its present
// ones. Those then no longer show that it can make pods, so its status must not count them.
func changesConfinement(o, live manifest.APIObject) bool {
	if templateOf(o) == nil {
		return false
	}
	evaluator, err := policy.NewEvaluator(policy.DefaultChecks(), nil)
	if err != nil {
		return true
	}
	verdict := func(t *corev1.PodTemplateSpec) string {
		strictest := api.LevelVersion{Level: api.LevelRestricted, Version: api.LatestVersion()}
		result := policy.AggregateCheckResults(evaluator.EvaluatePod(strictest, &t.ObjectMeta, &t.Spec))
		return result.ForbiddenDetail()
	}
	now := verdict(templateOf(o))
	return now != "" && now != verdict(templateOf(live))
}

func templateOf(object manifest.APIObject) *corev1.PodTemplateSpec {
	switch o := object.(type) {
	case *appsv1.Deployment:
		return &o.Spec.Template
	case *appsv1.ReplicaSet:
		return &o.Spec.Template
	case *appsv1.StatefulSet:
		return &o.Spec.Template
	case *appsv1.DaemonSet:
		return &o.Spec.Template
	}
	return nil
}

// keepInjected keeps each caBundle that the manifest leaves empty.
func keepInjected(o, live manifest.APIObject) {
	for name, bundle := range caBundles(o) {
		if present := caBundles(live)[name]; present != nil && len(*bundle) == 0 {
			*bundle = *present
		}
	}
}

// caBundles returns those of an object, by the name of their hook.
func caBundles(object manifest.APIObject) map[string]*[]byte {
	bundles := map[string]*[]byte{}
	switch o := object.(type) {
	case *admissionregistrationv1.ValidatingWebhookConfiguration:
		for i, w := range o.Webhooks {
			bundles[w.Name] = &o.Webhooks[i].ClientConfig.CABundle
		}
	case *admissionregistrationv1.MutatingWebhookConfiguration:
		for i, w := range o.Webhooks {
			bundles[w.Name] = &o.Webhooks[i].ClientConfig.CABundle
		}
	case *apiregistrationv1.APIService:
		bundles[""] = &o.Spec.CABundle
	case *apiextensionsv1.CustomResourceDefinition:
		if c := o.Spec.Conversion; c != nil && c.Webhook != nil && c.Webhook.ClientConfig != nil {
			bundles[""] = &c.Webhook.ClientConfig.CABundle
		}
	}
	return bundles
}

// aggregate gives each aggregated ClusterRole the rules that its controller would. It returns those roles.
func aggregate(all []*rbacv1.ClusterRole) (aggregated []*rbacv1.ClusterRole) {
	var rulesOf func(role *rbacv1.ClusterRole, seen sets.Set[string]) []rbacv1.PolicyRule
	rulesOf = func(role *rbacv1.ClusterRole, seen sets.Set[string]) (rules []rbacv1.PolicyRule) {
		if seen.Insert(role.Name); role.AggregationRule == nil {
			return role.Rules
		}
		for _, each := range role.AggregationRule.ClusterRoleSelectors {
			selector, err := metav1.LabelSelectorAsSelector(&each)
			for _, part := range all {
				if err == nil && !seen.Has(part.Name) && selector.Matches(labels.Set(part.Labels)) {
					rules = append(rules, rulesOf(part, seen)...)
				}
			}
		}
		return rules
	}
	for _, role := range all {
		if role.AggregationRule != nil {
			changed := role.DeepCopy()
			changed.Rules, changed.ResourceVersion = rulesOf(role, sets.New[string]()), facts.PlannedVersion
			aggregated = append(aggregated, changed)
		}
	}
	return aggregated
}
