package facts

import "time"

// Measure is something that an API server counts.
type Measure int

// Measures. Those before Refusals are counted for each hook.
const (
	Answered Measure = iota
	FailedClosed
	FailedOpen
	Calls
	Seconds
	Refusals
)

// Counter is a measure of the hooks with one Kind and CallName.
type Counter struct {
	Measure    Measure
	Kind, Name string
}

// Sample is the counters of one API server process at one time.
type Sample struct {
	Process  float64 // its start time
	At       time.Time
	Counters map[Counter]float64
}

// Increase is how the counters of one API server grew between two samples.
type Increase struct {
	Since, Until time.Time
	Counters     map[Counter]float64
}
