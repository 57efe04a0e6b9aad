package state

import (
	"maps"
	"strconv"
	"testing"
	"time"
)

func TestPrune(t *testing.T) {
	now := time.Now()
	emptyFor := func(d time.Duration, ca bool) Record {
		return Record{Current: Identity{CA: ca}, Missing: now.Add(-d).Unix()}
	}
	baselines := Baselines{"present": {}, "signer": emptyFor(72*time.Hour, true), "leaf": emptyFor(48*time.Hour, false)}
	if baselines.Prune(now) || len(baselines) != 3 {
		t.Fatalf("nothing was due, and %v is left", baselines)
	}
	baselines["long gone"] = emptyFor(missingFor+time.Hour, true)
	for i := range maxMissing - 1 {
		baselines[strconv.Itoa(i)] = emptyFor(time.Hour, false)
	}
	stored := shard{records: maps.Clone(baselines)}
	if !baselines.Prune(now) {
		t.Error("it reports no change")
	}
	for name, pruned := range map[string]Baselines{"pruned": baselines, "merged with what was stored": merge(maps.Clone(baselines), []shard{stored}, now.Unix())} {
		for key, want := range map[string]bool{"present": true, "signer": true, "0": true, "leaf": false, "long gone": false} {
			if _, kept := pruned[key]; kept != want || len(pruned) != maxMissing+1 {
				t.Errorf("%s: %q kept is %t, among %d", name, key, kept, len(pruned))
			}
		}
	}
}
