// Package parallel runs a collector's I/O with bounded concurrency.
package parallel

import (
	"fmt"
	"runtime/debug"
	"sync"
	"sync/atomic"
)

// Map calls f on every item, at most limit at a time, and returns the results
// in order. A panic in f is raised again in the caller, where the runner can
// contain it.
func Map[In, Out any](limit int, items []In, f func(In) Out) []Out {
	var (
		workers  sync.WaitGroup
		next     atomic.Int64
		panicked atomic.Pointer[string]
	)
	results := make([]Out, len(items))
	for range min(limit, len(items)) {
		workers.Go(func() {
			defer func() {
				if r := recover(); r != nil {
					panicked.Store(new(fmt.Sprintf("%v\n%s", r, debug.Stack())))
				}
			}()
			for i := next.Add(1) - 1; i < int64(len(items)); i = next.Add(1) - 1 {
				results[i] = f(items[i])
			}
		})
	}
	workers.Wait()
	if message := panicked.Load(); message != nil {
		panic(*message)
	}
	return results
}

// Do runs the functions at once and waits for them all.
func Do(functions ...func()) {
	Map(len(functions), functions, func(f func()) struct{} {
		f()
		return struct{}{}
	})
}
