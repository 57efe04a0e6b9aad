package state

import (
	"cmp"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/blindspotexporter/blindspot-exporter/internal/fair"
)

// Limits on the records of places that are empty, where something may yet be recreated.
const (
	missingFor = 7 * 24 * time.Hour
	// maxMissing keeps a cluster of short-lived namespaces from filling the store.
	maxMissing = 10_000
)

// recordBytes is about what a record takes as JSON, without the keys of a bundle.
const recordBytes = 400

// Prune forgets the places that have been empty for long, or are too many, and reports whether there were any.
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
	b.shrink(missing, maxMissing*recordBytes)
	return len(b) < before
}

// shrink deletes records until those of the keys fit into a size, and returns how many each namespace lost.
// Namespaces share it fairly. Empty places go first, and among them leaves before CAs, and the longest empty first.
func (b Baselines) shrink(keys []string, size int) (lost map[string]int) {
	if b.size(keys) <= size {
		return nil
	}
	slices.SortFunc(keys, func(x, y string) int { return cmp.Or(b[y].compareWorth(b[x]), cmp.Compare(x, y)) })
	kept, lost := fair.KeepBySize(keys, size, func(key string) (string, int) { return namespaceOf(key), b[key].size() })
	for _, key := range keys {
		if len(kept) > 0 && kept[0] == key {
			kept = kept[1:]
		} else {
			delete(b, key)
		}
	}
	return lost
}

func (b Baselines) keys() []string { return slices.Collect(maps.Keys(b)) }

func (b Baselines) size(keys []string) (bytes int) {
	for _, key := range keys {
		bytes += b[key].size()
	}
	return bytes
}

func (r Record) size() int {
	bytes := recordBytes + len(r.Current.Bundle)
	if r.Drift != nil {
		bytes += len(r.Drift.Old.Bundle) + len(r.Drift.New.Bundle)
	}
	return bytes
}

func namespaceOf(key string) string {
	_, rest, _ := strings.Cut(key, "/")
	namespace, _, _ := strings.Cut(rest, "/")
	return namespace
}

func (r Record) compareWorth(other Record) int {
	switch {
	case (r.Missing == 0) != (other.Missing == 0):
		return cmp.Compare(other.Missing, r.Missing)
	case r.Current.CA == other.Current.CA:
		return cmp.Compare(r.Missing, other.Missing)
	case r.Current.CA:
		return 1
	}
	return -1
}
