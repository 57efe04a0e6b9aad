package kube

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"

	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/blindspotexporter/blindspot-exporter/internal/finding"
)

// Resource says what to watch.
type Resource struct {
	schema.GroupVersionResource
	// Namespace is empty for all namespaces.
	Namespace      string
	Fields, Labels string
	// Page is the size of a LIST page, for resources with large objects.
	Page int
	// Optional resources read as empty where the cluster does not serve them.
	Optional bool
}

func (r Resource) path() string {
	path := "/apis/" + r.Group + "/" + r.Version
	if r.Group == "" {
		path = "/api/" + r.Version
	}
	if r.Namespace != "" {
		path += "/namespaces/" + r.Namespace
	}
	return path + "/" + r.Resource
}

func (r Resource) need() string {
	where := " in all namespaces"
	if r.Namespace != "" {
		where = " in namespace " + r.Namespace
	}
	return "list and watch " + r.GroupResource().String() + where
}

// Watch mirrors a resource as values of T. Unlike an informer it never holds
// more than one page of whole objects, and it knows when it is out of date.
type Watch[T any] struct {
	cluster  *Cluster
	resource Resource
	project  func(runtime.Object) (T, bool)
	start    sync.Once
	settle   func()
	settled  chan struct{} // closed once the first list has succeeded or failed

	mu     sync.Mutex
	items  map[string]T // nil while there is no complete list
	sorted []T          // nil when items have changed
	gap    *finding.Gap
}

// NewWatch returns a watch that keeps what project makes of each object, if it returns true.
func NewWatch[O runtime.Object, T any](c *Cluster, resource Resource, project func(O) (T, bool)) *Watch[T] {
	w := &Watch[T]{cluster: c, resource: resource, settled: make(chan struct{})}
	w.settle = sync.OnceFunc(func() { close(w.settled) })
	w.project = func(object runtime.Object) (item T, keep bool) {
		defer func() {
			if cause := recover(); cause != nil { // one object must not take the process down
				c.options.Logger.Error("Skipped an object that caused a panic", "resource", resource.Resource, "object", keyOf(object), "panic", cause)
			}
		}()
		return project(object.(O)) //nolint:forcetypeassert // recovered above
	}
	return w
}

// Read returns the items ordered by namespace and name; they must not be
// modified. With a stale gap, they are the last that were known.
func (w *Watch[T]) Read(ctx context.Context) ([]T, error) {
	if _, err := w.cluster.connect(); err != nil {
		return nil, err
	}
	w.start.Do(func() { go w.mirror(w.cluster.lifetime) })
	select {
	case <-w.settled:
	case <-ctx.Done():
		return nil, &finding.Gap{Source: w.resource.Resource, Cause: finding.TimedOut, Fix: fmt.Sprintf("Listing %s has not finished yet.", w.resource.Resource)}
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.sorted == nil {
		w.sorted = make([]T, 0, len(w.items))
		for _, key := range slices.Sorted(maps.Keys(w.items)) {
			w.sorted = append(w.sorted, w.items[key])
		}
	}
	if w.gap != nil {
		gap := *w.gap
		gap.Stale = w.items != nil
		return w.sorted, &gap
	}
	return w.sorted, nil
}

func (w *Watch[T]) replace(items map[string]T, gap *finding.Gap) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.items, w.sorted, w.gap = items, nil, gap
	w.settle()
}

func (w *Watch[T]) setGap(gap *finding.Gap) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.gap = gap
	w.settle()
}

func (w *Watch[T]) update(object runtime.Object, exists bool) {
	var item T
	if exists {
		item, exists = w.project(object)
	}
	key := keyOf(object)
	w.mu.Lock()
	defer w.mu.Unlock()
	if _, known := w.items[key]; !known && !exists {
		return
	}
	w.sorted = nil
	if exists {
		w.items[key] = item
	} else {
		delete(w.items, key)
	}
}

// Watches reads several resources as one.
type Watches[T any] []*Watch[T]

// Read returns the items of every watch that has some, and the gaps of the others.
func (ws Watches[T]) Read(ctx context.Context) ([]T, error) {
	var all []T
	var errs []error
	for _, w := range ws {
		items, err := w.Read(ctx)
		all, errs = append(all, items...), append(errs, err)
	}
	return all, errors.Join(errs...)
}

// Index returns items by key.
func Index[K comparable, T any](items []T, key func(T) K) map[K]T {
	index := make(map[K]T, len(items))
	for _, item := range items {
		index[key(item)] = item
	}
	return index
}

// Core returns a resource of the core group, in all namespaces.
func Core(resource string) Resource { return V1("", resource) }

// V1 returns version v1 of a resource, in all namespaces.
func V1(group, resource string) Resource {
	return Resource{GroupVersionResource: schema.GroupVersionResource{Group: group, Version: "v1", Resource: resource}}
}
