package webhook

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/blindspotexporter/blindspot-exporter/internal/facts"
)

// histogram counts calls by their duration. It is not cumulative, and is never modified.
type histogram map[bucket]float64

// callName is how the API server's metrics name a hook.
type callName struct{ kind, name string }

func nameOf(hook facts.Hook) callName { return callName{hook.Kind, cmp.Or(hook.Item, hook.Name)} }

// bucket holds the calls that took more than lower, and at most upper, in seconds.
type bucket struct{ lower, upper float64 }

// bucketsOf returns each hook's buckets that have grown. The sample gives their bounds.
func bucketsOf(sample facts.Sample, increase facts.Increase) map[callName]histogram {
	bounds := map[callName][]float64{}
	for counter := range sample.Counters {
		if name := (callName{counter.Kind, counter.Name}); counter.Measure == facts.CallsWithin {
			bounds[name] = append(bounds[name], counter.Bound)
		}
	}
	all := map[callName]histogram{}
	for name, uppers := range bounds {
		slices.Sort(uppers)
		all[name] = histogram{}
		var lower, quicker float64
		for _, upper := range uppers {
			within := increase.Counters[facts.Counter{Measure: facts.CallsWithin, Kind: name.kind, Name: name.name, Bound: upper}]
			if within > quicker {
				all[name][bucket{lower, upper}] = within - quicker
			}
			lower, quicker = upper, max(quicker, within)
		}
	}
	return all
}

func (h histogram) plus(other histogram) histogram {
	if len(other) == 0 {
		return h
	}
	total := maps.Clone(other)
	for b, n := range h {
		total[b] += n
	}
	return total
}

// tail is the slowest calls: those in the bucket of the 99th percentile, and above.
type tail struct {
	calls, of float64
	mean      time.Duration
}

// tail estimates their mean from what the quicker calls leave of the total time.
// The buckets alone would not do: one of them reaches from 2.5 s to 10 s.
func (c calls) tail() (t tail) {
	const share = 0.01
	slowestFirst := slices.SortedFunc(maps.Keys(c.durations), func(a, b bucket) int { return cmp.Compare(b.upper, a.upper) })
	for _, n := range c.durations {
		t.of += n
	}
	left, least, most := c.seconds, 0.0, 0.0
	for _, b := range slowestFirst {
		n := c.durations[b]
		if t.calls < share*t.of {
			t.calls, least, most = t.calls+n, least+n*b.lower, most+n*b.upper
		} else {
			left -= n * (b.lower + b.upper) / 2
		}
	}
	t.mean = time.Duration(min(max(left, least), most) / max(t.calls, 1) * float64(time.Second))
	return t
}
