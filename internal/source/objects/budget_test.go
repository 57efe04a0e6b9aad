package objects

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/blindspotexporter/blindspot-exporter/internal/facts"
	"github.com/blindspotexporter/blindspot-exporter/internal/finding"
)

// sinks is a store that leaves the writing to the test.
type sinks map[string]Sink

func (s sinks) Mirror(_ context.Context, resource facts.Resource, sink Sink) {
	s[resource.Resource] = sink
}

func configMap(namespace, name string, bytes int) *corev1.ConfigMap {
	return &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: name}, Data: map[string]string{"a": strings.Repeat("x", bytes)}}
}

func many(namespace string, count, bytes int) (all []*corev1.ConfigMap) {
	for i := range count {
		all = append(all, configMap(namespace, fmt.Sprint(i), bytes))
	}
	return all
}

type kept struct{ namespace, data string }

func keep(o *corev1.ConfigMap) (kept, bool) { return kept{o.Namespace, o.Data["a"]}, true }

func countIn(fact facts.Fact[[]kept], namespace string) int {
	return len(slices.DeleteFunc(slices.Clone(fact.Value), func(k kept) bool { return k.namespace != namespace }))
}

func wantOnlyPartial(t *testing.T, fact facts.Fact[[]kept], namespace string) {
	t.Helper()
	if !fact.Has(finding.Overflow) || !strings.Contains(fact.Readings[1].Gaps[0].Fix, "amespace "+namespace) {
		t.Fatalf("%s is not named: %+v", namespace, fact.Readings)
	}
	if !fact.Current() || !fact.Omits("configmaps", namespace) || fact.Omits("configmaps", "shop") || countIn(fact, "shop") != 1 {
		t.Errorf("its neighbour has lost something: %+v", fact.Readings)
	}
}

func TestANamespacePastItsMemoryLosesOnlyItsOwnObjects(t *testing.T) {
	const budget, size = 4 << 20, 500_000
	store, resource := sinks{}, facts.Core("configmaps")
	cache := NewCache(t.Context(), store, Options{NamespaceMemory: budget})
	watch, other := NewWatch(cache, resource, keep), NewWatch(cache, facts.Core("secrets"), keep)
	watch.Start()
	other.Start()
	large := many("greedy", 20, size)
	for range 2 { // the list that it replaces does not count against a new one
		Fill(store["configmaps"], resource, append(large, configMap("shop", "a", size)))
		if got := countIn(watch.Observe(t.Context()), "greedy"); got != budget/size {
			t.Errorf("%d are kept", got)
		}
	}
	wantOnlyPartial(t, watch.Observe(t.Context()), "greedy")

	Fill(store["secrets"], resource, large)
	if got := countIn(other.Observe(t.Context()), "greedy"); got != assured/size {
		t.Errorf("%d of another resource are kept", got)
	}
	for _, o := range large {
		store["configmaps"].Update(o, false)
	}
	store["configmaps"].Update(configMap("greedy", "new", 2*size), true)
	if fact := watch.Observe(t.Context()); !fact.Fresh() || countIn(fact, "greedy") != 1 {
		t.Errorf("after they were deleted: %+v", fact.Readings)
	}
}

// copyOf holds one large part in common with all others.
type copyOf struct{}

func (copyOf) Size(shared func(string, int)) int {
	shared("bundle", 3<<20)
	return 0
}

func TestASharedPartIsPaidForOnce(t *testing.T) {
	store, resource := sinks{}, facts.Core("configmaps")
	watch := NewWatch(NewCache(t.Context(), store, Options{NamespaceMemory: 4 << 20}), resource, func(*corev1.ConfigMap) (copyOf, bool) { return copyOf{}, true })
	watch.Start()
	all := many("shop", 100, 0)
	Fill(store["configmaps"], resource, all)
	if fact := watch.Observe(t.Context()); !fact.Fresh() || len(fact.Value) != len(all) {
		t.Errorf("%d are kept: %+v", len(fact.Value), fact.Readings)
	}
	for _, o := range all {
		store["configmaps"].Update(o, false)
	}
	if sheet := watch.table.sheet; len(sheet.byNamespace)+len(sheet.parts) > 0 {
		t.Errorf("still on the books: %+v", sheet)
	}
}

func TestSlowWorkForOneNamespaceHoldsUpNoOther(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const slow, size = 30, 1_000_000
		store, resource := sinks{}, facts.Core("configmaps")
		resource.Costly = true
		watch := NewWatch(NewCache(t.Context(), store, Options{Patience: 10 * time.Second}), resource, func(o *corev1.ConfigMap) (kept, bool) {
			if o.Namespace == "hashing" {
				time.Sleep(time.Hour)
			}
			return keep(o)
		})
		watch.Start()
		started := time.Now()
		Fill(store["configmaps"], resource, many("hashing", 1, size))
		synctest.Wait()
		for _, o := range append(many("hashing", slow, size)[1:], configMap("shop", "a", 1)) {
			store["configmaps"].Update(o, true)
		}
		store["configmaps"].Update(configMap("hashing", "0", 0), false)
		wantOnlyPartial(t, watch.Observe(t.Context()), "hashing")
		if waited := time.Since(started); waited > 5*time.Second {
			t.Errorf("the reader waited for %s", waited)
		}

		time.Sleep(slow * time.Hour)
		fact := watch.Observe(t.Context())
		// The first was at work, not waiting, and has been deleted since.
		if got := countIn(fact, "hashing"); got != laneBytes/size {
			t.Errorf("%d were read in the end", got)
		}
		wantOnlyPartial(t, fact, "hashing")
		if fix := fact.Readings[1].Gaps[0].Fix; strings.Contains(fix, "memory") || !strings.Contains(fix, "--certificate.exclude-namespace") {
			t.Errorf("more memory would not help: %s", fix)
		}
	})
}

func TestALargeNamespaceOfCheapObjectsLosesNone(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const size = 20_000
		store, resource := sinks{}, facts.Core("configmaps")
		resource.Costly = true
		watch := NewWatch(NewCache(t.Context(), store, Options{Patience: 10 * time.Second}), resource, func(o *corev1.ConfigMap) (kept, bool) {
			time.Sleep(cheapJob / 2)
			return keep(o)
		})
		watch.Start()
		all := many("shop", 2*laneBytes/size, size)
		Fill(store["configmaps"], resource, all)
		if fact := watch.Observe(t.Context()); !fact.Fresh() || len(fact.Value) != len(all) {
			t.Errorf("%d are kept: %+v", len(fact.Value), fact.Readings)
		}
	})
}
