package certificate

import (
	"cmp"
	"strings"
)

// distinct keeps one of each set of identical bundles in the cluster, and counts its copies.
// It prefers the copy that is least likely to be deleted, so that its series last.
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
		key := string(it.bundle[0].Fingerprint)
		for _, c := range it.bundle[1:] {
			key += string(c.Fingerprint)
		}
		key += strings.Join(more.problems, "") + strings.Join(more.duplicates, "")
		g := groups[key]
		if g == nil {
			g = &group{best: it}
			groups[key] = g
		}
		g.size++
		if cmp.Or(cmp.Compare(transience(it), transience(g.best)), it.Compare(g.best.Object)) < 0 {
			g.best = it
		}
	}
	copies = map[*item]int{}
	for _, g := range groups {
		kept, copies[g.best] = append(kept, g.best), g.size
	}
	return kept, copies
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
