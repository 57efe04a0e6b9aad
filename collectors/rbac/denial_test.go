package rbac

import (
	"net/http"
	"testing"
	"time"
)

func (f *fixture) stamped(at time.Time) {
	e := forbidden(account, "get nodes")
	e.Time, e.Code = at, http.StatusForbidden
	f.audit.Send(e)
}

func TestLoopsWhoseEventsAreLateOrAhead(t *testing.T) {
	const s, m, stopped = time.Second, time.Minute, "info RBACDenied/rule_missing"
	stream := func(f *fixture, late time.Duration) {
		for range 10 {
			time.Sleep(17 * s)
			f.stamped(time.Now().Add(-late))
		}
	}
	run(t, "late", Config{}, func(f *fixture) {
		stream(f, 121*s)
		f.Round().Expect(looping)
		time.Sleep(3 * m)
		f.Round().Expect(stopped)
	})
	run(t, "in batches", Config{}, func(f *fixture) {
		for range 3 {
			for _, at := range schedule(5*m, 20*s, 15) {
				f.stamped(at)
			}
			time.Sleep(5 * m)
			f.Round().Expect(looping)
		}
	})
	run(t, "a backlog is no present loop", Config{}, func(f *fixture) {
		stream(f, 40*m)
		f.Round().Expect(stopped)
	})
	run(t, "with no time at all", Config{}, func(f *fixture) {
		for range 10 {
			time.Sleep(17 * s)
			f.stamped(time.Time{})
		}
		f.Round().Expect(looping)
	})
	for name, config := range map[string]Config{"serve": {}, "check": {WholeLog: true}} {
		for _, ahead := range []time.Duration{5 * m, 1000 * time.Hour} {
			run(t, "the first is ahead in "+name, config, func(f *fixture) {
				f.stamped(time.Now().Add(ahead))
				stream(f, 0)
				f.Round().Expect(looping, "every 17 seconds")
			})
			run(t, "the last is ahead in "+name, config, func(f *fixture) {
				stream(f, 0)
				f.stamped(time.Now().Add(ahead))
				f.Round().Expect(looping)
			})
		}
	}
	run(t, "one that is ahead does not keep a loop alive", Config{}, func(f *fixture) {
		stream(f, 0)
		f.stamped(time.Now().Add(time.Hour))
		time.Sleep(3 * m)
		f.Round().Expect(stopped)
	})
}
