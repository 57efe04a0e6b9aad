// Package fair shares a cap between groups, such as namespaces, so that one which brings too much crowds out no other.
package fair

import (
	"cmp"
	"maps"
	"slices"
)

// Keep returns at most limit items, in their order, and how many each group lost.
// The first are kept, but a group gets more than a tenth of the limit only where no other wants the room.
func Keep[T any, G comparable](items []T, limit int, groupOf func(T) G) (kept []T, lost map[G]int) {
	if len(items) <= limit {
		return items, nil
	}
	return KeepBySize(items, limit, func(item T) (G, int) { return groupOf(item), 1 })
}

// KeepBySize is Keep for a limit on the sum of the items' sizes.
func KeepBySize[T any, G comparable](items []T, limit int, describe func(T) (group G, size int)) (kept []T, lost map[G]int) {
	wanted := map[G]int{}
	for _, item := range items {
		group, size := describe(item)
		wanted[group] += size
	}
	share, spare := equalShare(slices.Sorted(maps.Values(wanted)), limit)
	if share < limit/10 {
		share, spare = limit/10, 0
	}
	taken := map[G]int{}
	lost = map[G]int{}
	for _, item := range items {
		group, size := describe(item)
		excess := min(size, max(0, taken[group]+size-share))
		if size > limit || excess > 0 && (excess > spare || taken[group] > share) {
			lost[group]++
			continue
		}
		kept, limit, spare = append(kept, item), limit-size, spare-excess
		taken[group] += size
	}
	return kept, lost
}

// equalShare returns the most that every group can have, and what is then left over. wanted is ascending.
func equalShare(wanted []int, limit int) (share, spare int) {
	for i, amount := range wanted {
		if groups := len(wanted) - i; amount*groups > limit {
			return limit / groups, limit % groups
		}
		limit, share = limit-amount, amount
	}
	return share, 0
}

// Interleave returns the first item of every group, then the second of each, and so on.
// Work that is done in this order, and runs out of time, leaves out only the largest groups' items.
func Interleave[T any, G comparable](items []T, groupOf func(T) G) []T {
	type turn struct {
		item   T
		number int
	}
	turns, taken := make([]turn, len(items)), map[G]int{}
	for i, item := range items {
		group := groupOf(item)
		turns[i] = turn{item, taken[group]}
		taken[group]++
	}
	slices.SortStableFunc(turns, func(a, b turn) int { return cmp.Compare(a.number, b.number) })
	interleaved := make([]T, len(items))
	for i, t := range turns {
		interleaved[i] = t.item
	}
	return interleaved
}

// Largest returns the groups that have the highest counts, at most n, the highest first.
func Largest[G cmp.Ordered](counts map[G]int, n int) []G {
	groups := slices.SortedFunc(maps.Keys(counts), func(a, b G) int { return cmp.Or(cmp.Compare(counts[b], counts[a]), cmp.Compare(a, b)) })
	return groups[:min(len(groups), n)]
}
