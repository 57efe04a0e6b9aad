package rbac

import (
	"math"
	"slices"
	"time"
)

const (
	// loopRefusals is the least number of refusals in a fast loop.
	loopRefusals = 5
	// steadyEpisodes is the least number of evenly spaced episodes in a slow loop.
	steadyEpisodes = 4
	keptEpisodes   = 6
	rateWindow     = 5 * time.Minute
)

// recurrence tells loops from bursts in constant space. An episode is a run of
// refusals; a pause of twice the loop duration ends it. That is longer than any
// client's back-off, so a retrying client stays in one episode.
type recurrence struct {
	count       int
	first, last time.Time
	// episodes holds when the latest ones started, oldest first.
	episodes     []time.Time
	episodeCount int
	// rate is an exponential average, as of last.
	rate float64
}

func (r *recurrence) add(at time.Time, loopDuration time.Duration) {
	pause, current := 2*loopDuration, len(r.episodes)-1
	switch {
	case r.count == 0 || at.Sub(r.last) > pause:
		r.episodes, r.episodeCount = append(r.episodes, at), 1
	case !at.Before(r.episodes[current]):
		r.episodeCount++
	case r.episodes[current].Sub(at) <= pause: // events arrive out of order
		r.episodes[current] = at
		r.episodeCount++
	case !slices.ContainsFunc(r.episodes, func(start time.Time) bool { return at.Sub(start).Abs() <= pause }):
		r.episodes = append(r.episodes, at)
		slices.SortFunc(r.episodes, time.Time.Compare)
	}
	if len(r.episodes) > keptEpisodes {
		r.episodes = slices.Delete(r.episodes, 0, 1)
	}
	if r.count == 0 || at.Before(r.first) {
		r.first = at
	}
	r.count++
	if at.After(r.last) {
		r.rate, r.last = r.rateAt(at), at
	}
	r.rate += 1 / rateWindow.Seconds()
}

// rateAt returns the recent refusals per second.
func (r *recurrence) rateAt(now time.Time) float64 {
	return r.rate * math.Exp(-max(0, now.Sub(r.last).Seconds())/rateWindow.Seconds())
}

// period returns the time between refusals if they form a loop that still runs at now, and 0 if not.
func (r *recurrence) period(now time.Time, loopDuration time.Duration) time.Duration {
	if r.count == 0 {
		return 0
	}
	silence := now.Sub(r.last)
	length := r.last.Sub(r.episodes[len(r.episodes)-1])
	if r.episodeCount >= loopRefusals && length >= loopDuration && silence <= 2*loopDuration {
		return max(length/time.Duration(r.episodeCount-1), time.Microsecond)
	}
	if len(r.episodes) < steadyEpisodes {
		return 0
	}
	var gaps []time.Duration
	for i := len(r.episodes) - steadyEpisodes + 1; i < len(r.episodes); i++ {
		gaps = append(gaps, r.episodes[i].Sub(r.episodes[i-1]))
	}
	slices.Sort(gaps)
	shortest, median, longest := gaps[0], gaps[len(gaps)/2], gaps[len(gaps)-1]
	if longest <= shortest*3/2 && silence <= longest*3/2 {
		return median
	}
	return 0
}
