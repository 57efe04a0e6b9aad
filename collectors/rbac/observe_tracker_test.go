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
		tracker, at := newTracker(limit, time.Minute), time.Unix(1_700_000_000, 0)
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
