package apimetrics

import (
	"maps"
	"time"

	"github.com/blindspotexporter/blindspot-exporter/internal/facts"
)

// Increases turns samples into increases. Counters are per process, so it
// compares each process only with itself: a restart or another replica behind
// the load balancer starts a baseline, and gives no increase.
type Increases struct {
	// MaxAge is how old a baseline may be for its increase to count as recent.
	MaxAge    time.Duration
	processes map[float64]baseline
}

type baseline struct {
	facts.Sample
	// ambiguous marks a start time that two replicas share.
	ambiguous bool
}

// Add returns the increase since the process's last sample, if there is one to trust.
func (b *Increases) Add(sample facts.Sample) (facts.Increase, bool) {
	if b.processes == nil {
		b.processes = map[float64]baseline{}
	}
	maps.DeleteFunc(b.processes, func(_ float64, old baseline) bool { return sample.At.Sub(old.At) > b.MaxAge })
	previous, known := b.processes[sample.Process]
	ambiguous := previous.ambiguous
	for counter, value := range previous.Counters {
		ambiguous = ambiguous || counter.Measure != facts.Seconds && sample.Counters[counter] < value
	}
	b.processes[sample.Process] = baseline{sample, ambiguous}
	if !known || ambiguous || !sample.At.After(previous.At) {
		return facts.Increase{}, false
	}
	increase := facts.Increase{Since: previous.At, Until: sample.At, Counters: map[facts.Counter]float64{}}
	for counter, value := range sample.Counters {
		if grown := value - previous.Counters[counter]; grown > 0 {
			increase.Counters[counter] = grown
		}
	}
	return increase, true
}
