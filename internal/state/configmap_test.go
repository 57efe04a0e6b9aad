package state

import (
	"crypto/rand"
	"fmt"
	"testing"
	"time"
)

func TestANamespaceThatWouldFillAShardLosesOnlyItsOwnRecords(t *testing.T) {
	records, lost := Baselines{}, map[string]int{}
	for i := range 100 {
		records[fmt.Sprint("Secret/shop/", i)] = Record{}
		keys := make([]byte, 20_000)
		_, _ = rand.Read(keys)
		records[fmt.Sprint("ConfigMap/crowd/", i)] = Record{Current: Identity{CA: true, Bundle: fmt.Sprintf("%x", keys)}}
	}
	deflated := deflateToFit(records, lost)
	stored, err := inflate(deflated)
	if err != nil || len(deflated) > maxDeflated || len(lost) != 1 || len(stored) != 200-lost["crowd"] || len(stored) <= 100 {
		t.Errorf("%d records in %d bytes, without %v: %v", len(stored), len(deflated), lost, err)
	}
}

func TestWhatWasPrunedBetweenTwoWritesDoesNotStayStored(t *testing.T) {
	now, own, stored := time.Now(), Baselines{}, Baselines{}
	for i := range 2 * maxMissing {
		key := fmt.Sprint("Secret/shop/", i)
		own[key], stored[key] = Record{Missing: now.Unix()}, Record{}
	}
	own.Prune(now)
	if merged := merge(own, []shard{{records: stored}}, now.Unix()); len(merged) != maxMissing {
		t.Errorf("%d records are written", len(merged))
	}
}
