package facts

import (
	"cmp"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/blindspotexporter/blindspot-exporter/internal/text"
)

// Event is a Warning Event. Anyone who may write in its namespace can make one up.
type Event struct {
	About       Ref
	Message     string
	First, Last time.Time
	// Count is a lower bound, since clients throttle their Events.
	Count int
}

// NewEvent keeps the facts of an Event.
func NewEvent(o *corev1.Event) Event {
	const longestMessage = 4000
	about := o.InvolvedObject
	event := Event{About: Ref{about.Kind, about.Namespace, about.Name}, Message: text.Shorten(o.Message, longestMessage), Count: max(1, int(o.Count))}
	times := []time.Time{o.LastTimestamp.Time, o.EventTime.Time}
	if o.Series != nil {
		times, event.Count = append(times, o.Series.LastObservedTime.Time), int(o.Series.Count)
	}
	event.Last = slices.MaxFunc(times, time.Time.Compare)
	if event.Last.IsZero() {
		event.Last = o.CreationTimestamp.Time
	}
	event.First = cmp.Or(o.FirstTimestamp.Time, o.EventTime.Time, event.Last)
	return event
}
