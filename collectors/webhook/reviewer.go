package webhook

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	admissionv1 "k8s.io/api/admission/v1"
	authenticationv1 "k8s.io/api/authentication/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/uuid"
	"k8s.io/apiserver/pkg/admission"

	"github.com/blindspotexporter/blindspot-exporter/internal/facts"
	"github.com/blindspotexporter/blindspot-exporter/internal/finding"
	"github.com/blindspotexporter/blindspot-exporter/internal/parallel"
)

// probeName names the user and the object, so that a hook's log shows where the review came from.
const probeName = "blindspot-exporter-dry-run"

// sendReviews makes up a request that each hook is registered for, and sends it straight to a pod.
// It leaves out hooks that have side effects, or have failed another probe.
func sendReviews(ctx context.Context, observations []*observation, discovery *discovery, concurrency int) {
	type job struct {
		*observation
		target  facts.TLSTarget
		request *admissionv1.AdmissionReview
	}
	var jobs []job
	for _, o := range observations {
		reachable := o.probes.where(probe.answersDirectly)
		if o.hook.Admission == nil || !o.hook.Admission.DryRunSafe || o.backend.IsAPIServer() || len(reachable) == 0 || probeVerdict(o).reason != "" {
			continue
		}
		if request := makeUpReview(o.hook, discovery.near(ctx, o.hook.Admission.Rules)); request != nil {
			jobs = append(jobs, job{o, facts.TLSTarget{Address: reachable[0].Address(), ServerName: o.backend.ServerName}, request})
		}
	}
	for i, result := range parallel.Map(concurrency, jobs, func(j job) review {
		result := sendReview(ctx, j.hook, j.target, j.request)
		// Confirm a fault, unless that would cost a second timeout.
		if result.fault != finding.CauseTimeout && result.fault != "too_large" && (result.fault != "" || slow(result.duration, j.hook)) {
			result = sendReview(ctx, j.hook, j.target, j.request)
		}
		return result
	}) {
		jobs[i].review = &result
	}
}

// makeUpReview returns nil if the hook's rules name nothing that the cluster serves.
func makeUpReview(hook facts.Hook, resources []apiResource) *admissionv1.AdmissionReview {
	versions := hook.Admission.ReviewVersions
	known := slices.IndexFunc(versions, func(v string) bool { return v == "v1" || v == "v1beta1" })
	if known < 0 {
		return nil
	}
	for _, resource := range resources {
		if request := requestFor(hook, resource.in, resource.APIResource); request != nil {
			return &admissionv1.AdmissionReview{TypeMeta: metav1.TypeMeta{APIVersion: "admission.k8s.io/" + versions[known], Kind: "AdmissionReview"}, Request: request}
		}
	}
	return nil
}

func requestFor(hook facts.Hook, gv schema.GroupVersion, resource metav1.APIResource) *admissionv1.AdmissionRequest {
	name, subresource, _ := strings.Cut(resource.Name, "/")
	namespace := ""
	if resource.Namespaced {
		namespace = cmp.Or(hook.Target.Namespace, metav1.NamespaceDefault)
	}
	for _, operation := range []admission.Operation{admission.Create, admission.Update, admission.Delete} {
		if !matchesRules(hook.Admission, request{operation: operation, resource: gv.WithResource(name), subresource: subresource, namespace: facts.Namespace{Name: namespace}}) {
			continue
		}
		kind := metav1.GroupVersionKind{Group: cmp.Or(resource.Group, gv.Group), Version: cmp.Or(resource.Version, gv.Version), Kind: resource.Kind}
		gvr := metav1.GroupVersionResource{Group: gv.Group, Version: gv.Version, Resource: name}
		object := runtime.RawExtension{Raw: fmt.Appendf(nil, `{"apiVersion":%q,"kind":%q,"metadata":{"name":%q,"namespace":%q}}`,
			schema.GroupVersion{Group: kind.Group, Version: kind.Version}.String(), kind.Kind, probeName, namespace)}
		made := &admissionv1.AdmissionRequest{
			UID: uuid.NewUUID(), Kind: kind, RequestKind: &kind, Resource: gvr, RequestResource: &gvr, SubResource: subresource, RequestSubResource: subresource,
			Name: probeName, Namespace: namespace, Operation: admissionv1.Operation(operation), UserInfo: authenticationv1.UserInfo{Username: probeName}, DryRun: new(true),
		}
		if operation != admission.Delete {
			made.Object = object
		}
		if operation != admission.Create {
			made.OldObject = object
		}
		return made
	}
	return nil
}
