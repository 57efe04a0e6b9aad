package rbac

import (
	"encoding/json"
	"net/http"
	"testing"
	"time"

	"github.com/blindspotexporter/blindspot-exporter/internal/facts"
)

// hourly is what this release stores of a job that was refused each hour. Every later one must read it.
const hourly = `[{"Subject":"` + account + `","Class":"authorization","Access":{"Verb":"list","Resource":"pods"},"Count":4,
	"First":"2000-01-01T00:00:00Z","Last":"2000-01-01T03:00:00Z","Names":[{"Name":"","Count":4,"Last":"2000-01-01T03:00:00Z"}],"Episodes":[
	{"Start":"2000-01-01T00:00:00Z","End":"2000-01-01T00:00:00Z","Count":1},{"Start":"2000-01-01T01:00:00Z","End":"2000-01-01T01:00:00Z","Count":1},
	{"Start":"2000-01-01T02:00:00Z","End":"2000-01-01T02:00:00Z","Count":1},{"Start":"2000-01-01T03:00:00Z","End":"2000-01-01T03:00:00Z","Count":1}]}]`

func TestASlowLoopOutlastsARestart(t *testing.T) {
	start := time.Date(2000, 1, 1, 0, 0, 0, 0, time.UTC)
	refuse := func(tr *tracker, user string, gap time.Duration, replayed bool) {
		for i := range 4 {
			e := facts.AuditEvent{
				User: user, Access: facts.Access{Verb: "list", Resource: "pods"}, Code: http.StatusForbidden, Decision: "forbid",
				Time: start.Add(time.Duration(i) * gap), Replayed: replayed,
			}
			r, _ := classify(e)
			tr.add(r, e, time.Time{})
		}
	}
	before := newTracker(100, time.Minute, "hash")
	refuse(before, account, time.Hour, false)
	refuse(before, "a person", time.Hour, false)
	refuse(before, "system:serviceaccount:b:quick", 30*time.Second, false)

	for _, memory := range []json.RawMessage{before.Remember(), json.RawMessage(hourly)} {
		after := newTracker(100, time.Minute, "hash")
		after.Recall(memory)
		refuse(after, account, time.Hour, true) // a log that is read again must not count twice
		denials, _ := after.snapshot(time.Time{})
		if len(denials) != 1 || denials[0].count != 4 || denials[0].period(start.Add(4*time.Hour), time.Minute) != time.Hour {
			t.Errorf("got %+v from %s", denials, memory)
		}
	}
}
