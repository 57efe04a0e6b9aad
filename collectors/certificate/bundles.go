package certificate

import (
	"cmp"
	"slices"
	"strings"

	"github.com/blindspotexporter/blindspot-exporter/internal/pki"
)

// distinct keeps one of each set of identical bundles in the cluster, and counts its copies. It is for series
// alone: every copy is judged. It prefers the copy that is least likely to be deleted, so that its series last.
func distinct(items []*item) (kept []*item, copies map[*item]int) {
	type group struct {
		best *item
		size int
	}
	groups := map[string]*group{}
	for _, it := range items {
		more := it.more()
		isClusterBundle := it.path == nil && it.Kind != fileKind && len(it.bundle) > 0
		if !isClusterBundle || it.revision || len(more.crls) > 0 {
			kept = append(kept, it)
			continue
		}
		key := bundleKey(it)
		g := groups[key]
		if g == nil {
			g = &group{best: it}
			groups[key] = g
		}
		g.size++
		if compareTransience(it, g.best) < 0 {
			g.best = it
		}
	}
	copies = map[*item]int{}
	for _, g := range groups {
		kept, copies[g.best] = append(kept, g.best), g.size
	}
	return kept, copies
}

// isLargeBundle recognises the public roots, to which each namespace may add a CA of its own.
func isLargeBundle(it *item) bool {
	const largestOwn = 10
	return it.path == nil && it.Kind != fileKind && len(it.bundle) > largestOwn
}

// firstHolders returns, for each CA in large bundles, the one of them that has its series.
func firstHolders(items []*item) map[pki.ID]*item {
	large := slices.DeleteFunc(slices.Clone(items), func(it *item) bool { return !isLargeBundle(it) })
	slices.SortFunc(large, compareTransience)
	holders := map[pki.ID]*item{}
	for _, it := range large {
		for _, c := range it.bundle {
			if holders[c.Fingerprint] == nil {
				holders[c.Fingerprint] = it
			}
		}
	}
	return holders
}

func compareTransience(a, b *item) int {
	return cmp.Or(cmp.Compare(transience(a), transience(b)), a.Compare(b.Object))
}

// bundleKey is the same for identical bundles.
func bundleKey(it *item) string {
	var key strings.Builder
	for _, c := range it.bundle {
		key.WriteString(string(c.Fingerprint))
	}
	return key.String() + strings.Join(it.more().problems, "") + strings.Join(it.more().duplicates, "")
}

// transience ranks the copies of a bundle, lowest for the one that will last longest.
func transience(it *item) int {
	switch {
	case it.Name == rootCAName && it.Namespace == "kube-system":
		return 0
	case it.Name == rootCAName:
		return 1
	case it.Namespace == "":
		return 2
	case !it.besideLeaf:
		return 3
	}
	return 4
}
