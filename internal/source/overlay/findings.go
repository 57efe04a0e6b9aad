package overlay

import (
	"cmp"
	"maps"
	"slices"

	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/api/equality"

	"github.com/blindspotexporter/blindspot-exporter/internal/facts"
	"github.com/blindspotexporter/blindspot-exporter/internal/finding"
	"github.com/blindspotexporter/blindspot-exporter/internal/manifest"
)

// findingKey stays the same when a finding's cause or severity changes.
type findingKey struct {
	reason finding.Reason
	object finding.Object
}

// Breaks is for the runner's Keep. Until Apply it notes what is wrong already. After that it keeps what is new or worse.
func (o *Overlay) Breaks(f finding.Finding) bool {
	o.mu.Lock()
	defer o.mu.Unlock()
	key := findingKey{f.Reason, f.Object}
	earlier, known := o.before[key]
	isNew := !known || f.Severity.Compare(earlier) < 0
	if !o.applied && isNew {
		o.before[key] = f.Severity
	}
	return o.applied && isNew && !tellsOfThePast(f) && !o.isYetToCome(f)
}

// tellsOfThePast recognises what requests have met, which manifests that are not applied cannot have caused.
func tellsOfThePast(f finding.Finding) bool {
	return slices.Contains([]finding.Reason{
		finding.RBACDenied, finding.RBACDenialLoop, finding.AdmissionBlocked, finding.WebhookCallsFailing,
		finding.PodSecurityRejected, finding.PodSecurityCrashLoop, finding.NamespaceStuckTerminating,
	}, f.Reason)
}

// isYetToCome recognises the lack of what controllers make once the manifests are applied.
func (o *Overlay) isYetToCome(f finding.Finding) bool {
	switch f.Reason {
	case finding.CertificateStale: // no server has had the time to load it
		return true
	case finding.CertificateMissing: // within its grace
		return f.Severity == finding.Info
	case finding.WebhookNoEndpoints, finding.APIServiceUnavailable:
		return slices.ContainsFunc(o.options.Manifests.objects, func(planned manifest.Object) bool {
			makesEndpoints := planned.Kind.Kind == "Service" || templateOf(planned.APIObject) != nil
			return makesEndpoints && slices.ContainsFunc(f.Related, func(service finding.Object) bool { return service.Namespace == planned.GetNamespace() })
		})
	default:
		return f.Cause == finding.CauseCABundleEmpty
	}
}

// Locate returns the manifest behind a finding: the one that changes its object, or else one that it depends on.
func (o *Overlay) Locate(f finding.Finding) *finding.Location {
	candidates := slices.Concat([]finding.Object{f.Object}, f.Related, f.Affects)
	if f.Kind == "Ingress" { // whose item is its Secret
		candidates = append(candidates, finding.Object{Kind: "Secret", Namespace: f.Namespace, Name: f.Item})
	}
	var unchanged *finding.Location
	for _, object := range candidates {
		ref := facts.Ref{Kind: object.Kind, Namespace: object.Namespace, Name: object.Name}
		planned, found := o.options.Manifests.byRef[ref]
		if !found {
			continue
		}
		if o.changes(planned) {
			return &planned.At
		}
		unchanged = cmp.Or(unchanged, &planned.At)
	}
	return unchanged
}

// changes tells, among the many objects that a chart repeats as they are, the one that matters.
func (o *Overlay) changes(planned manifest.Object) bool {
	live := o.liveCopy(planned.Ref())
	if live == nil {
		return true
	}
	switch merged := merge(planned.APIObject, live, o.options.Now).(type) {
	case *rbacv1.Role:
		return !equality.Semantic.DeepEqual(merged.Rules, as(merged, live).Rules)
	case *rbacv1.ClusterRole:
		return !equality.Semantic.DeepEqual(merged.Rules, as(merged, live).Rules) || !maps.Equal(merged.Labels, live.GetLabels())
	default:
		merged.SetResourceVersion(live.GetResourceVersion())
		merged.GetObjectKind().SetGroupVersionKind(live.GetObjectKind().GroupVersionKind())
		return changesConfinement(merged, live) || !equality.Semantic.DeepDerivative(merged, live) || dropsSubjects(merged, live)
	}
}

func dropsSubjects(merged, live manifest.APIObject) bool {
	switch o := merged.(type) {
	case *rbacv1.RoleBinding:
		return len(o.Subjects) < len(as(o, live).Subjects)
	case *rbacv1.ClusterRoleBinding:
		return len(o.Subjects) < len(as(o, live).Subjects)
	}
	return false
}
