package objects

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/blindspotexporter/blindspot-exporter/internal/facts"
	"github.com/blindspotexporter/blindspot-exporter/internal/finding"
)

// Watch keeps a resource as values of T. It starts when it is first read.
type Watch[T any] struct {
	cache    *Cache
	resource facts.Resource
	project  func(runtime.Object) (T, bool)
	followed followed

	// start returns when a reader stops waiting for the first list.
	start   func() time.Time
	settle  func()
	settled chan struct{} // closed once the first list has succeeded or failed

	mu       sync.Mutex
	items    map[string]T // nil while there is no complete list
	sorted   []T          // nil when items have changed
	gap      *finding.Gap
	gapSince time.Time
	extent   *facts.Extent
}

// NewWatch returns a watch that keeps what project makes of each object, if it returns true.
func NewWatch[O runtime.Object, T any](c *Cache, resource facts.Resource, project func(O) (T, bool)) *Watch[T] {
	w := &Watch[T]{cache: c, resource: resource, followed: follow(resource.Resource), settled: make(chan struct{})}
	w.settle = sync.OnceFunc(func() { close(w.settled) })
	w.start = sync.OnceValue(func() time.Time {
		c.store.Mirror(c.lifetime, resource, sink[T]{w})
		return time.Now().Add(c.options.Patience)
	})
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

// Start begins the first list, so that several can run while a reader waits for one.
func (w *Watch[T]) Start() { w.start() }

// Observe returns the items ordered by namespace and name; they must not be modified.
// Its source is finding.InCluster of the resource and its namespace.
func (w *Watch[T]) Observe(ctx context.Context) facts.Fact[[]T] {
	ctx, cancel := context.WithDeadline(ctx, w.start())
	defer cancel()
	select {
	case <-w.settled:
	case <-ctx.Done():
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.sorted == nil {
		w.sorted = make([]T, 0, len(w.items))
		for _, key := range slices.Sorted(maps.Keys(w.items)) {
			w.sorted = append(w.sorted, w.items[key])
		}
	}
	return facts.NewFact(w.sorted, w.reading())
}

func (w *Watch[T]) reading() facts.Reading {
	name := w.resource.Resource
	source := finding.InCluster(name, w.resource.Namespace)
	switch {
	case w.gap != nil:
		gap := *w.gap
		gap.Stale = w.items != nil
		return facts.Read(source, w.gapSince, &gap)
	case w.items == nil:
		return facts.Read(source, time.Time{}, &finding.Gap{Source: name, Cause: finding.TimedOut, Fix: fmt.Sprintf("Listing %s has not finished yet.", name)})
	case w.extent != nil:
		reading := facts.ReadPart(source, time.Now(), &w.extent.Gap)
		reading.Extent = w.extent
		return reading
	}
	return facts.Read(source, time.Now(), nil)
}

// Watches reads several resources as one.
type Watches[T any] []*Watch[T]

// Start is Start for each.
func (ws Watches[T]) Start() {
	for _, w := range ws {
		w.Start()
	}
}

// Observe returns the items of every watch that has some, with a reading for each watch.
func (ws Watches[T]) Observe(ctx context.Context) (all facts.Fact[[]T]) {
	ws.Start()
	for _, w := range ws {
		fact := w.Observe(ctx)
		all.Value, all.Readings = append(all.Value, fact.Value...), append(all.Readings, fact.Readings...)
	}
	return all
}

// sink is a watch as its store sees it.
type sink[T any] struct{ *Watch[T] }

func (s sink[T]) Replace(list func(add func(runtime.Object)) error) error {
	items := map[string]T{}
	err := list(func(object runtime.Object) {
		if item, keep := s.project(object); keep {
			items[keyOf(object)] = item
			s.noteChange(object, true, item)
		}
	})
	if err == nil {
		s.set(items, nil)
	}
	return err
}

func (s sink[T]) Forget(gap *finding.Gap) { s.set(nil, gap) }

func (s sink[T]) set(items map[string]T, gap *finding.Gap) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.items, s.sorted, s.gap = items, nil, gap
	s.settle()
}

func (s sink[T]) SetExtent(extent *facts.Extent) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.extent = extent
}

func (s sink[T]) SetGap(gap *finding.Gap) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.gap == nil {
		s.gapSince = time.Now()
	}
	s.gap = gap
	s.settle()
}

// noteChange takes the facts of the object from before and after.
func (s sink[T]) noteChange(object runtime.Object, exists bool, items ...T) {
	if o, ok := object.(metav1.Object); ok && s.followed.kind != "" {
		s.cache.changes.note(s.followed, o, exists, concernsOf(items...))
	}
}

func (s sink[T]) Update(object runtime.Object, exists bool) {
	var item T
	keep := false
	if exists {
		item, keep = s.project(object)
	}
	key := keyOf(object)
	s.mu.Lock()
	defer s.mu.Unlock()
	old, known := s.items[key]
	if !known && !keep {
		return
	}
	s.noteChange(object, exists, old, item)
	s.sorted = nil
	if keep {
		s.items[key] = item
	} else {
		delete(s.items, key)
	}
}

func keyOf(object runtime.Object) string {
	if o, ok := object.(metav1.Object); ok {
		return o.GetNamespace() + "/" + o.GetName()
	}
	return ""
}
