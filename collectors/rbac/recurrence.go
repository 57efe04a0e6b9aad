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
	// episodes are the latest ones, oldest first.
	episodes []episode
	// rate is an exponential average, as of last.
	rate float64
}

type episode struct {
	start, end time.Time
	count      int
}

// add takes refusals in any order.
func (r *recurrence) add(at time.Time, loopDuration time.Duration) {
	pause, joined := 2*loopDuration, episode{at, at, 1}
	r.episodes = slices.DeleteFunc(r.episodes, func(e episode) bool {
		near := e.start.Sub(at) <= pause && at.Sub(e.end) <= pause
		if near {
			joined = episode{earlier(e.start, joined.start), later(e.end, joined.end), e.count + joined.count}
		}
		return near
	})
	r.episodes = append(r.episodes, joined)
	slices.SortFunc(r.episodes, func(a, b episode) int { return a.start.Compare(b.start) })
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

func earlier(a, b time.Time) time.Time {
	if a.Before(b) {
		return a
	}
	return b
}

func later(a, b time.Time) time.Time {
	if a.After(b) {
		return a
	}
	return b
}

// lastInCompany is the time of the last refusal but one, if the last stands alone: its stamp may be wrong.
func (r *recurrence) lastInCompany() time.Time {
	if n := len(r.episodes); n > 1 && r.episodes[n-1].count == 1 {
		return r.episodes[n-2].end
	}
	return r.last
}

// rateAt returns the recent refusals per second.
func (r *recurrence) rateAt(now time.Time) float64 {
	return r.rate * math.Exp(-max(0, now.Sub(r.last).Seconds())/rateWindow.Seconds())
}

// period returns the time between refusals if they form a loop that still runs at now, and 0 if not.
func (r *recurrence) period(now time.Time, loopDuration time.Duration) time.Duration {
	pause, episodes := 2*loopDuration, r.episodes
	for _, e := range slices.Backward(episodes) {
		if length := e.end.Sub(e.start); e.count >= loopRefusals && length >= loopDuration && now.Sub(e.end) <= pause {
			return max(length/time.Duration(e.count-1), time.Microsecond)
		}
	}
	if n := len(episodes); n > 0 && episodes[n-1].count == 1 && episodes[n-1].start.Sub(now) > pause {
		episodes = episodes[:n-1] // it is stamped ahead
	}
	if len(episodes) < steadyEpisodes {
		return 0
	}
	silence := now.Sub(episodes[len(episodes)-1].end)
	var gaps []time.Duration
	for i := len(episodes) - steadyEpisodes + 1; i < len(episodes); i++ {
		gaps = append(gaps, episodes[i].start.Sub(episodes[i-1].start))
	}
	slices.Sort(gaps)
	shortest, median, longest := gaps[0], gaps[len(gaps)/2], gaps[len(gaps)-1]
	if longest <= shortest*3/2 && silence <= longest*3/2 {
		return median
	}
	return 0
}
