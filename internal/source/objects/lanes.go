package objects

import (
	"context"
	"maps"
	"slices"
	"sync"
	"time"
)

const (
	// mostLanes is how many namespaces may lag at once, and laneBytes how much each may have waiting.
	mostLanes, laneBytes = 4, 16 << 20
	// A watch waits briefly for each object, so that a namespace whose objects are cheap never falls behind.
	// It waits less for one that has fallen behind all the same.
	briefWait, shortestWait, longQueue = 10 * time.Millisecond, time.Millisecond, 100
)

// lanes work on the objects of each namespace in order, and apart from those of
// the others. So hashing or verifying for one namespace holds up no watch.
type lanes struct {
	free chan struct{}

	mu   sync.Mutex
	busy map[string]*lane
}

type lane struct {
	since time.Time
	queue []job
	bytes int
	// drained is closed when the lane has caught up.
	drained chan struct{}
}

type job struct {
	bytes int
	run   func()
}

func newLanes() *lanes { return &lanes{free: make(chan struct{}, mostLanes), busy: map[string]*lane{}} }

// do runs a job, now or soon, and is for one caller at a time. If too much
// is waiting already, it runs the substitute in its place, which must hold nothing.
func (ls *lanes) do(namespace string, j job, substitute func()) {
	ls.mu.Lock()
	l := ls.busy[namespace]
	if l == nil {
		ls.mu.Unlock()
		ls.free <- struct{}{}
		ls.mu.Lock()
		l = &lane{since: time.Now(), drained: make(chan struct{})}
		ls.busy[namespace] = l
		go ls.drain(namespace, l)
	}
	wait := briefWait
	if len(l.queue) >= longQueue {
		wait = shortestWait
	}
	if l.bytes+j.bytes > laneBytes {
		j, wait = job{run: substitute}, 0
	}
	l.queue, l.bytes = append(l.queue, j), l.bytes+j.bytes
	ls.mu.Unlock()

	select {
	case <-l.drained:
	case <-time.After(wait):
	}
}

func (ls *lanes) drain(namespace string, l *lane) {
	ls.mu.Lock()
	defer ls.mu.Unlock()
	for len(l.queue) > 0 {
		next := l.queue[0]
		l.queue[0], l.queue, l.bytes = job{}, l.queue[1:], l.bytes-next.bytes
		ls.mu.Unlock()
		next.run()
		ls.mu.Lock()
	}
	delete(ls.busy, namespace)
	<-ls.free
	close(l.drained)
}

// lagging returns the namespaces whose lanes are busy, and stay so for longer than patience in all.
func (ls *lanes) lagging(ctx context.Context, patience time.Duration) (namespaces []string) {
	ls.mu.Lock()
	busy := maps.Clone(ls.busy)
	ls.mu.Unlock()
	for namespace, l := range busy {
		select {
		case <-l.drained:
			continue
		case <-time.After(time.Until(l.since.Add(patience))):
		case <-ctx.Done():
		}
		namespaces = append(namespaces, namespace)
	}
	slices.Sort(namespaces)
	return namespaces
}
