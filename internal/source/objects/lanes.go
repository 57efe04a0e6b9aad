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
	// Behind a long queue, a watch keeps pace with jobs that are cheap. For others it waits only a while in all.
	longQueue, cheapJob, laneAllowance = 100, 5 * time.Millisecond, time.Second
)

// lanes work on the objects of each namespace in order, and apart from those of
// the others. So hashing or verifying for one namespace holds up no watch.
type lanes struct {
	// work hands a lane to a worker. Workers last, since growing a new stack for each object would cost a tenth more.
	work chan *lane
	// stopped is closed when they have ended.
	stopped <-chan struct{}

	mu   sync.Mutex
	busy map[string]*lane
}

type lane struct {
	namespace string
	since     time.Time
	queue     []job
	bytes     int
	// jobBegan is when it last took a job, and advanced gets a value then.
	jobBegan time.Time
	advanced chan struct{}
	// allowance is how much longer the watch will wait for jobs that are not cheap.
	allowance time.Duration
	// drained is closed when the lane has caught up.
	drained chan struct{}
}

type job struct {
	bytes int
	run   func()
}

func newLanes(ctx context.Context) *lanes {
	return &lanes{work: make(chan *lane), stopped: ctx.Done(), busy: map[string]*lane{}}
}

func (ls *lanes) start() {
	for range mostLanes {
		go func() {
			for {
				select {
				case l := <-ls.work:
					ls.drain(l)
				case <-ls.stopped:
					return
				}
			}
		}()
	}
}

// do runs a job, now or soon, and is for one caller at a time. If too much
// is waiting already, it runs the substitute in its place, which must hold nothing.
func (ls *lanes) do(namespace string, j job, substitute func()) {
	ls.mu.Lock()
	l, hasWorker := ls.busy[namespace]
	if !hasWorker {
		l = &lane{
			namespace: namespace, since: time.Now(), allowance: laneAllowance,
			advanced: make(chan struct{}, 1), drained: make(chan struct{}),
		}
		ls.busy[namespace] = l
	}
	if l.bytes+j.bytes > laneBytes {
		j = job{run: substitute}
	}
	l.queue, l.bytes = append(l.queue, j), l.bytes+j.bytes
	isLong, jobBegan := len(l.queue) > longQueue || l.bytes > laneBytes/4, l.jobBegan
	ls.mu.Unlock()

	if !hasWorker {
		select {
		case ls.work <- l:
		case <-ls.stopped:
		}
	}
	if isLong {
		l.awaitAdvance(jobBegan)
	}
}

func (l *lane) awaitAdvance(jobBegan time.Time) {
	began := time.Now()
	select {
	case <-l.advanced:
	case <-time.After(max(time.Until(jobBegan.Add(cheapJob)), l.allowance)):
	}
	if waited := time.Since(began); waited > cheapJob || waited >= l.allowance {
		l.allowance = max(0, l.allowance-waited)
	}
}

func (ls *lanes) drain(l *lane) {
	ls.mu.Lock()
	defer ls.mu.Unlock()
	for len(l.queue) > 0 {
		next := l.queue[0]
		l.queue[0], l.queue, l.bytes = job{}, l.queue[1:], l.bytes-next.bytes
		l.jobBegan = time.Now()
		ls.mu.Unlock()
		select {
		case l.advanced <- struct{}{}:
		default:
		}
		next.run()
		ls.mu.Lock()
	}
	delete(ls.busy, l.namespace)
	close(l.drained)
}

// lagging returns the namespaces whose lanes are busy, and stay so for longer than patience in all.
func (ls *lanes) lagging(ctx context.Context, patience time.Duration) (namespaces []string) {
	ls.mu.Lock()
	busy := maps.Clone(ls.busy)
	ls.mu.Unlock()
	for _, l := range busy {
		select {
		case <-l.drained:
		case <-time.After(time.Until(l.since.Add(patience))):
		case <-ctx.Done():
		}
	}
	ls.mu.Lock()
	defer ls.mu.Unlock()
	for namespace, l := range busy {
		if ls.busy[namespace] == l {
			namespaces = append(namespaces, namespace)
		}
	}
	slices.Sort(namespaces)
	return namespaces
}
