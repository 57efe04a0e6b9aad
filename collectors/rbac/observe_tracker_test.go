package rbac

import (
	"fmt"
	"testing"
	"time"

	"github.com/blindspotexporter/blindspot-exporter/internal/facts"
)

func TestFloodIsBoundedAndKeepsALoop(t *testing.T) {
	for _, repeats := range []int{1, 2} {
		const limit, flood = 100, 50_000
		tracker, at := newTracker(limit, time.Minute, "keep"), time.Unix(1_700_000_000, 0)
		for _, offset := range every(17*time.Second, 5) {
			tracker.add(request{subject: "looper"}, facts.AuditEvent{Time: at.Add(offset)}, time.Time{})
		}
		for i := range flood * repeats {
			tracker.add(request{subject: fmt.Sprint(i / repeats)}, facts.AuditEvent{Time: at.Add(70 * time.Second)}, time.Time{})
		}
		denials, total := tracker.snapshot(time.Time{})
		for _, d := range denials {
			total += d.count
		}
		if len(denials) > limit || denials[0].subject != "looper" || total != flood*repeats+5 {
			t.Errorf("%d requests, led by %s, account for %d refusals", len(denials), denials[0].subject, total)
		}
	}
}

func TestASharedCounterNeverFalls(t *testing.T) {
	expect := func(f *fixture, want float64) {
		f.Helper()
		if series := f.Round().Samples[denialsMetric]; len(series) != 1 || series[0].Value != want {
			f.Errorf("got %+v, want %v", series, want)
		}
	}
	run(t, "when one of its users expires", Config{UserNames: "drop"}, func(f *fixture) {
		f.repeat(5, time.Second, forbidden("alice", "get pods"))
		time.Sleep(retention - time.Hour)
		f.repeat(1, 0, forbidden("bob", "get pods"))
		expect(f, 6)
		time.Sleep(2 * time.Hour)
		expect(f, 6)
		time.Sleep(retention)
		f.expectNoMention(f.Round(), denialsMetric+"{")
		f.repeat(1, 0, forbidden("bob", "get pods"))
		expect(f, 1)
	})
	run(t, "or is pushed out", Config{UserNames: "drop", MaxRequests: 2}, func(f *fixture) {
		for i := range 5 {
			f.repeat(1, 0, forbidden(fmt.Sprint("user", i), "get pods"))
			expect(f, float64(i+1))
		}
	})
}

func TestALoopThatBeginsDuringAFloodIsKept(t *testing.T) {
	const perSecond, period, repeats = 300, 17, 6
	tracker, at := newTracker(4000, time.Minute, "keep"), time.Unix(1_700_000_000, 0)
	for second := range period * repeats {
		event := facts.AuditEvent{Time: at.Add(time.Duration(second) * time.Second)}
		for i := range perSecond {
			tracker.add(request{subject: fmt.Sprint(second, "-", i)}, event, time.Time{})
		}
		if second%period == 0 {
			tracker.add(request{subject: "looper"}, event, time.Time{})
		}
	}
	denials, _ := tracker.snapshot(time.Time{})
	// Its first refusal was pushed out before the second came.
	if d := denials[0]; d.subject != "looper" || d.count != repeats-1 || d.period(d.last, time.Minute) == 0 {
		t.Errorf("the most refused is %s, %d times", d.subject, d.count)
	}
}
