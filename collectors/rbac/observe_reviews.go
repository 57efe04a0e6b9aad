package rbac

import (
	"context"
	"time"

	"github.com/blindspotexporter/blindspot-exporter/internal/facts"
)

const reviewsPerRound = 50

// reviewRefusals asks the API server whether the first refusals would still be refused, and marks those that would not.
func (ob *observer) reviewRefusals(ctx context.Context, refusals []refusal, p *policy, now time.Time) facts.Readings {
	budget := reviewsPerRound
	for i := 0; i < len(refusals) && budget > 0; i++ {
		r := &refusals[i]
		rights := rightsToReview(r, p, ob.config.WholeLog)
		allowed := len(rights) > 0
		for n := 0; allowed && n < len(rights); n++ {
			var err error
			allowed, err = ob.cluster.Allowed(ctx, r.subject, groupsOf(r.subject, r.latest.Groups), rights[n])
			if err != nil {
				return facts.Readings{facts.Read(reviewSource(), now, err)}
			}
			budget--
		}
		if allowed {
			r.nowAllowed = true
			ob.tracker.markAllowed(r.request, now)
		}
	}
	return nil
}

// reviewNeeds stops at the first review that fails. The answers before it stand.
func (ob *observer) reviewNeeds(ctx context.Context, now time.Time) facts.Fact[[]reviewedNeed] {
	if len(ob.needs) == 0 {
		return facts.Fact[[]reviewedNeed]{}
	}
	var reviewed []reviewedNeed
	for _, n := range ob.needs {
		allowed, err := ob.cluster.Allowed(ctx, n.user, groupsOf(n.user, nil), n.access)
		if err != nil && len(reviewed) == 0 {
			return facts.NewFact(reviewed, facts.Read(reviewSource(), time.Time{}, err))
		}
		if err != nil {
			return facts.NewFact(reviewed, facts.ReadPart(reviewSource(), now, err))
		}
		reviewed = append(reviewed, reviewedNeed{n, allowed})
	}
	return facts.NewFact(reviewed, facts.Read(reviewSource(), now, nil))
}
