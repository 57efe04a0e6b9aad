package state

import (
	"cmp"
	"slices"
	"time"
)

// Limits on the records of places that are empty, where something may yet be recreated.
const (
	missingFor = 7 * 24 * time.Hour
	// maxMissing keeps a cluster of short-lived namespaces from filling the store.
	maxMissing = 10_000
)

// Prune forgets the places that have been empty for long, and reports whether there were any.
// If too many are empty, leaves go before CAs, and the longest empty first.
func (b Baselines) Prune(now time.Time) bool {
	before := len(b)
	var missing []string
	for key, record := range b {
		switch {
		case record.Missing == 0:
		case now.Sub(time.Unix(record.Missing, 0)) > missingFor:
			delete(b, key)
		default:
			missing = append(missing, key)
		}
	}
	if len(missing) > maxMissing {
		slices.SortFunc(missing, func(x, y string) int { return cmp.Or(b[x].compareWorth(b[y]), cmp.Compare(x, y)) })
		for _, key := range missing[:len(missing)-maxMissing] {
			delete(b, key)
		}
	}
	return len(b) < before
}

func (r Record) compareWorth(other Record) int {
	switch {
	case r.Current.CA == other.Current.CA:
		return cmp.Compare(r.Missing, other.Missing)
	case r.Current.CA:
		return 1
	}
	return -1
}
