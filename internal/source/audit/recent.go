package audit

import (
	"hash/maphash"

	"github.com/blindspotexporter/blindspot-exporter/internal/facts"
)

// recentSet remembers the latest requests, so that a request's second stage, a
// retried batch and overlapping files all count once.
type recentSet struct {
	seed       maphash.Seed
	young, old map[uint64]struct{}
}

// add reports whether the request is new. Clients can choose their audit ID, so it is not the whole key.
func (r *recentSet) add(e facts.AuditEvent) bool {
	const generation = 100_000
	key := maphash.Comparable(r.seed, struct {
		id, user string
		at       int64
		access   facts.Access
	}{e.ID, e.User, e.Time.UnixNano(), e.Access})
	_, young := r.young[key]
	_, old := r.old[key]
	if young || old {
		return false
	}
	if r.young == nil || len(r.young) == generation {
		r.old, r.young = r.young, map[uint64]struct{}{}
	}
	r.young[key] = struct{}{}
	return true
}
