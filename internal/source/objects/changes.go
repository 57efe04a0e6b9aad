package objects

import (
	"cmp"
	"maps"
	"slices"
	"sync"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/blindspotexporter/blindspot-exporter/internal/facts"
	"github.com/blindspotexporter/blindspot-exporter/internal/finding"
	"github.com/blindspotexporter/blindspot-exporter/internal/text"
)

const (
	// changesLast is longer than any change counts as a lead.
	changesLast = 2 * time.Hour
	// mostChanged is for each kind, and mostPerObject for the bindings of one subject.
	mostChanged, mostPerObject = 2000, 5
)

// followed is a kind whose changes may explain a finding, with the key of the field that matters.
type followed struct{ kind, field string }

func follow(resource string) followed {
	return map[string]followed{
		"validatingwebhookconfigurations": {facts.Validating, `"f:webhooks"`},
		"mutatingwebhookconfigurations":   {facts.Mutating, `"f:webhooks"`},
		"customresourcedefinitions":       {facts.Conversion, `"f:conversion"`},
		"apiservices":                     {facts.APIService, `"f:spec"`},
		"validatingadmissionpolicies":     {facts.ValidatingPolicy, `"f:spec"`},
		"mutatingadmissionpolicies":       {facts.MutatingPolicy, `"f:spec"`},
		"services":                        {"Service", `"f:spec"`},
		"roles":                           {"Role", `"f:rules"`},
		"clusterroles":                    {"ClusterRole", `"f:rules"`},
		"rolebindings":                    {"RoleBinding", `"f:subjects"`},
		"clusterrolebindings":             {"ClusterRoleBinding", `"f:subjects"`},
		"namespaces":                      {"Namespace", `"f:pod-security.kubernetes.io/enforce`},
		"secrets":                         {"Secret", `"f:data"`},
		"configmaps":                      {"ConfigMap", `"f:data"`},
	}[resource]
}

// changeLog holds the latest changes that watches have seen, by the objects that they concern.
type changeLog struct {
	now func() time.Time

	mu     sync.Mutex
	byKind map[string]map[finding.Object][]finding.Change
	swept  time.Time
}

// note records an object's last write, or its deletion, if that is recent. Others are the subjects of a binding.
func (l *changeLog) note(f followed, o metav1.Object, exists bool, others []finding.Object) {
	now := l.now()
	change := finding.Change{Object: finding.Object{Kind: f.kind, Namespace: o.GetNamespace(), Name: o.GetName()}.Printable(), What: "deleted", At: now}
	if exists {
		write := facts.LastWrite(o.GetManagedFields(), f.field)
		change.What, change.At, change.By = "changed", write.At, text.Line(write.Manager)
		if write.At.Sub(o.GetCreationTimestamp().Time) <= time.Second { // both are in whole seconds, and taken a moment apart
			change.What = "created"
		}
	}
	if change.At = change.At.UTC().Truncate(time.Second); now.Sub(change.At) > changesLast || change.At.After(now.Add(time.Minute)) {
		return
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	l.sweep(now)
	for _, object := range append(others, change.Object) {
		l.add(object, change)
	}
}

func (l *changeLog) add(object finding.Object, change finding.Change) {
	if l.byKind[object.Kind] == nil {
		l.byKind[object.Kind] = map[finding.Object][]finding.Change{}
	}
	known := l.byKind[object.Kind]
	if known[object] == nil && len(known) >= mostChanged {
		delete(known, crowding(known))
	}
	earlier := slices.DeleteFunc(known[object], func(c finding.Change) bool { return c.Object == change.Object })
	known[object] = append(earlier[max(0, len(earlier)+1-mostPerObject):], change)
}

// crowding returns an object of the namespace that is commonest in a random sample.
func crowding(known map[finding.Object][]finding.Change) (chosen finding.Object) {
	const sample = 8
	counts, seen := map[string]int{}, 0
	for object := range known {
		if counts[object.Namespace]++; counts[object.Namespace] >= counts[chosen.Namespace] {
			chosen = object
		}
		if seen++; seen == sample {
			break
		}
	}
	return chosen
}

func (l *changeLog) sweep(now time.Time) {
	if now.Sub(l.swept) < changesLast/10 {
		return
	}
	l.swept = now
	for _, known := range l.byKind {
		maps.DeleteFunc(known, func(_ finding.Object, changes []finding.Change) bool {
			return !slices.ContainsFunc(changes, func(c finding.Change) bool { return now.Sub(c.At) <= changesLast })
		})
	}
}

// Changes returns the writes since a time to the objects, and to bindings that name them, the latest first.
func (c *Cache) Changes(objects []finding.Object, since time.Time) (changes []finding.Change) {
	c.changes.mu.Lock()
	defer c.changes.mu.Unlock()
	for _, object := range objects {
		for _, change := range c.changes.byKind[object.Kind][object] {
			if !change.At.Before(since) && !slices.Contains(changes, change) {
				changes = append(changes, change)
			}
		}
	}
	slices.SortFunc(changes, func(a, b finding.Change) int { return cmp.Or(b.At.Compare(a.At), a.Compare(b.Object)) })
	return changes
}

// concerning is a fact that bears on other objects than its own.
type concerning interface{ Concerns() []finding.Object }

func concernsOf[T any](items ...T) (objects []finding.Object) {
	for _, item := range items {
		if c, ok := any(item).(concerning); ok {
			objects = append(objects, c.Concerns()...)
		}
	}
	return objects
}
