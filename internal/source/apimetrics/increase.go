package apimetrics

import (
	"maps"
	"time"

	"github.com/blindspotexporter/blindspot-exporter/internal/facts"
	"github.com/blindspotexporter/blindspot-exporter/internal/finding"
)

// Increases turns samples into increases. Counters are per process, so it
// compares each process only with itself: a restart or another replica behind
// the load balancer starts a baseline, and gives no increase.
type Increases struct {
	// MaxAge is how old a baseline may be for its increase to count as recent.
	MaxAge    time.Duration
	processes map[float64]baseline
	gap       error
}

type baseline struct {
	facts.Sample
	// dips counts the samples in which a counter fell, and steady those since the last of them.
	dips, steady int
}

// next returns the baseline after one more sample.
func (b baseline) next(sample facts.Sample) baseline {
	const forgottenAfter = 100
	for counter, value := range b.Counters {
		if counter.Measure != facts.Seconds && sample.Counters[counter] < value {
			return baseline{Sample: sample, dips: b.dips + 1}
		}
	}
	if b.steady >= forgottenAfter {
		b.dips = 0
	}
	return baseline{Sample: sample, dips: b.dips, steady: b.steady + 1}
}

// ambiguous reports whether two replicas may share this start time. Their counters
// seem to fall again and again, so each dip doubles the steady samples that it takes to recover.
func (b baseline) ambiguous() bool {
	const afterOneDip, mostDoublings = 3, 3
	return b.dips > 0 && b.steady < afterOneDip<<min(b.dips-1, mostDoublings)
}

// Add returns the increase since the process's last sample, if there is one to trust.
func (b *Increases) Add(sample facts.Sample) (facts.Increase, bool) {
	if b.processes == nil {
		b.processes = map[float64]baseline{}
	}
	hadBaselines := len(b.processes) > 0
	maps.DeleteFunc(b.processes, func(_ float64, old baseline) bool { return sample.At.Sub(old.At) > b.MaxAge })
	allExpired := hadBaselines && len(b.processes) == 0
	previous, known := b.processes[sample.Process]
	current := previous.next(sample)
	b.processes[sample.Process] = current

	b.gap = nil
	switch {
	case allExpired:
		b.gap = incomparable(finding.TimedOut, "the last one is too old, as after an outage. This ends with the next.")
	case current.ambiguous():
		b.gap = incomparable(finding.Failed, "a counter fell. This ends after a few steady samples. "+
			"If it lasts, two API servers have the same start time: restart one of them.")
	}
	if !known || b.gap != nil || !sample.At.After(previous.At) {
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

// Gap says why the last sample could not be compared, unless it was merely the first of its process.
func (b *Increases) Gap() error { return b.gap }

func incomparable(cause finding.GapCause, why string) error {
	return &finding.Gap{
		Source: "apiserver-metrics", Cause: cause,
		Fix: "Real calls are not counted, since samples of the API server's metrics cannot be compared: " + why,
	}
}
