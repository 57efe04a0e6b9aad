package fair

import (
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
)

func itself[T any](item T) T { return item }

func TestKeep(t *testing.T) {
	for _, test := range []struct {
		items string
		limit int
		want  string
	}{
		{"aabb", 4, "aabb"},
		{"aaaaaaab", 4, "aaab"},
		{"aaaabbbbc", 6, "aaabbc"},
		{"abcd", 2, "ab"},
		{"aaaa", 0, ""},
		// With more groups than room, order decides, and one group takes a tenth.
		{"aaaabcdefghijklmnopqrstuvw", 20, "aabcdefghijklmnopqrs"},
	} {
		kept, lost := Keep([]byte(test.items), test.limit, itself)
		if string(kept) != test.want || lost['a'] != strings.Count(test.items, "a")-strings.Count(test.want, "a") {
			t.Errorf("%d of %q: kept %q and lost %v, want %q", test.limit, test.items, kept, lost, test.want)
		}
	}
}

func TestAGroupWithinItsShareLosesNothing(t *testing.T) {
	type item struct{ group, size int }
	random := rand.New(rand.NewPCG(1, 2))
	for range 500 {
		groups, limit := 1+random.IntN(8), random.IntN(300)
		var items []item
		wanted := map[int]int{}
		for range random.IntN(200) {
			next := item{random.IntN(1 + random.IntN(groups)), 1 + random.IntN(5)}
			items, wanted[next.group] = append(items, next), wanted[next.group]+next.size
		}
		kept, lost := KeepBySize(items, limit, func(it item) (int, int) { return it.group, it.size })
		used := 0
		for _, it := range kept {
			used += it.size
		}
		if used > limit {
			t.Fatalf("%d of %v are kept, with a limit of %d", used, wanted, limit)
		}
		for group := range maps.Keys(lost) {
			if wanted[group] <= limit/len(wanted) {
				t.Fatalf("group %d of %v lost %d, with a limit of %d", group, wanted, lost[group], limit)
			}
		}
	}
}

func TestInterleave(t *testing.T) {
	if got := string(Interleave([]byte("aaaabcc"), itself)); got != "abcacaa" {
		t.Errorf("got %q", got)
	}
}

func TestLargest(t *testing.T) {
	if got := Largest(map[string]int{"a": 1, "c": 5, "b": 5}, 2); !slices.Equal(got, []string{"b", "c"}) {
		t.Errorf("got %q", got)
	}
}
