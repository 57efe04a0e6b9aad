package rbac

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/blindspotexporter/blindspot-exporter/internal/facts"
)

// current returns the denials that loop or are recent, loops first.
func (c *collector) current(denials []denial, now time.Time) []refusal {
	var loops, isolated []refusal
	for _, d := range denials {
		if !d.class.missingRight() && d.class != authentication {
			continue
		}
		if c.config.WholeLog {
			now = d.last
		}
		r := refusal{denial: d, every: d.period(now, c.config.LoopDuration), nowAllowed: d.allowed.After(d.last)}
		r.fast = r.every > 0 && r.every <= 2*c.config.LoopDuration
		// These two recur evenly when all is well: with each token's expiry, and with each run of a CronJob.
		if !r.fast && (d.class == authentication || racesAuthorizer(d.latest)) {
			r.every = 0
		}
		if r.every > 0 {
			loops = append(loops, r)
		} else if now.Sub(d.last) < listedFor {
			isolated = append(isolated, r)
		}
	}
	return append(loops, isolated...)
}

// quotedRefusals stands in for an audit log, with the refusals that Events happen to quote.
func (c *collector) quotedRefusals(events []facts.Event, now time.Time) (refusals []refusal) {
	// A client that repeats an Event is throttled to one in five minutes.
	const ongoing = 11 * time.Minute
	for _, event := range events {
		user, access, ok := c.classifier.quoted(event.Message)
		if !ok || now.Sub(event.Last) > listedFor {
			continue
		}
		r := refusal{quotedIn: event.About.Object("").String()}
		r.request = request{subject: user, class: authorization, access: access}
		r.count, r.first, r.last = event.Count, event.First, event.Last
		if length := event.Last.Sub(event.First); event.Count >= loopRefusals && length >= c.config.LoopDuration && now.Sub(event.Last) < ongoing {
			r.every, r.fast = length/time.Duration(event.Count-1), true
		}
		refusals = append(refusals, r)
	}
	slices.SortStableFunc(refusals, func(a, b refusal) int { return cmp.Compare(b.every, a.every) })
	return refusals
}

// review asks the API server whether the first refusals would still be refused.
func (c *collector) review(ctx context.Context, refusals []refusal, p *policy, now time.Time) error {
	budget := reviewsPerRound
	for i := range refusals {
		r := &refusals[i]
		if r.nowAllowed || !r.class.missingRight() || budget <= 0 {
			continue
		}
		needs := r.needs()
		// An isolated refusal is worth a request only once the roles suggest that it was mended.
		if len(needs) == 0 || r.every == 0 && !c.config.WholeLog && (p == nil || !p.allows(r.subject, r.latest.Groups, needs[0])) {
			continue
		}
		allowed := true
		for n := 0; allowed && n < len(needs); n++ {
			var err error
			if allowed, err = c.cluster.Allowed(ctx, r.subject, groupsOf(r.subject, r.latest.Groups), needs[n]); err != nil {
				return err
			}
			budget--
		}
		r.nowAllowed = allowed
		if allowed {
			c.tracker.markAllowed(r.request, now)
		}
	}
	return nil
}
