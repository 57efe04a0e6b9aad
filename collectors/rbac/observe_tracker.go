package rbac

import (
	"cmp"
	"container/list"
	"slices"
	"sync"
	"time"

	"github.com/blindspotexporter/blindspot-exporter/internal/facts"
)

// tracker holds a bounded number of denials, as a segmented LRU: a request starts
// on probation and is protected once it repeats, so a flood of one-off requests
// only pushes out its own kind.
type tracker struct {
	limit        int // of each segment
	loopDuration time.Duration

	mu                   sync.Mutex
	entries              map[request]*list.Element
	probation, protected list.List
	// overflow counts the refusals of requests that were pushed out.
	overflow int
}

func newTracker(limit int, loopDuration time.Duration) *tracker {
	return &tracker{limit: max(limit/2, 1), loopDuration: loopDuration, entries: map[request]*list.Element{}}
}

func denialOf(element *list.Element) *denial {
	return element.Value.(*denial) //nolint:forcetypeassert // the lists hold nothing else
}

// add records a refusal. arrived is zero for one that is read as history.
func (t *tracker) add(r request, e facts.AuditEvent, arrived time.Time) {
	t.mu.Lock()
	defer t.mu.Unlock()
	d, segment := &denial{request: r}, &t.probation
	if element, known := t.entries[r]; known {
		d, segment = denialOf(element), &t.protected
		t.remove(element)
	}
	if !arrived.IsZero() {
		e.Time = d.timeOf(e, arrived, t.loopDuration)
	}
	if d.count > 0 && e.Name != d.latest.Name {
		d.manyNames = true
		if racesAuthorizer(e) { // only asking for one thing is a loop
			d.episodes = nil
		}
	}
	if !e.Time.Before(d.last) {
		d.latest = e
	}
	d.add(e.Time, t.loopDuration)
	if !e.Replayed {
		d.counted++
	}
	t.entries[r] = segment.PushFront(d)
	if t.protected.Len() > t.limit {
		t.demote(e.Time)
	}
	if t.probation.Len() > t.limit {
		t.overflow += denialOf(t.probation.Back()).count
		t.remove(t.probation.Back())
	}
}

// demote moves the least recent protected request back to probation, passing over running loops.
func (t *tracker) demote(now time.Time) {
	const secondChances = 8
	for range secondChances {
		if denialOf(t.protected.Back()).period(now, t.loopDuration) == 0 {
			break
		}
		t.protected.MoveToFront(t.protected.Back())
	}
	d := denialOf(t.protected.Back())
	t.remove(t.protected.Back())
	t.entries[d.request] = t.probation.PushFront(d)
}

func (t *tracker) remove(element *list.Element) {
	delete(t.entries, denialOf(element).request)
	t.probation.Remove(element) // a list ignores the elements of another
	t.protected.Remove(element)
}

// snapshot forgets the requests last seen before the horizon, and returns copies of the rest.
func (t *tracker) snapshot(horizon time.Time) (denials []denial, overflow int) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, element := range t.entries {
		d := *denialOf(element)
		if d.last.Before(horizon) {
			t.remove(element)
			continue
		}
		d.episodes = slices.Clone(d.episodes)
		denials = append(denials, d)
	}
	slices.SortFunc(denials, func(a, b denial) int {
		order := cmp.Or(cmp.Compare(b.count, a.count), cmp.Compare(a.subject, b.subject), cmp.Compare(a.class, b.class))
		if order != 0 {
			return order
		}
		return cmp.Compare(describe(a.access), describe(b.access))
	})
	return denials, t.overflow
}

// markAllowed records that the request would now succeed.
func (t *tracker) markAllowed(r request, at time.Time) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if element, known := t.entries[r]; known {
		denialOf(element).allowed = at
	}
}
