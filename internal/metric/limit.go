package metric

import (
	"hash/maphash"
	"slices"

	"github.com/blindspotexporter/blindspot-exporter/internal/fair"
	"github.com/blindspotexporter/blindspot-exporter/internal/text"
)

// Limit makes the samples fit to expose: label values become printable UTF-8, repeated series
// go (one would fail the whole scrape), and namespaces share the limit of each family fairly.
// It returns how many series were lost to the limit.
func (s Samples) Limit(families []Family, limit int) (byFamily, byNamespace map[string]int) {
	byFamily, byNamespace = map[string]int{}, map[string]int{}
	for _, family := range families {
		samples, exists := s[family.Name]
		if !exists {
			continue
		}
		position := slices.Index(family.Labels, "namespace")
		kept, lost := fair.Keep(distinct(samples), limit, func(sample Sample) string {
			if position < 0 {
				return ""
			}
			return sample.Labels[position]
		})
		s[family.Name] = kept
		for namespace, count := range lost {
			byFamily[family.Name] += count
			byNamespace[namespace] += count
		}
	}
	return byFamily, byNamespace
}

// distinct makes the labels printable, and keeps the first of the samples that then have the same.
func distinct(samples []Sample) []Sample {
	var hash maphash.Hash
	seen := make(map[uint64]struct{}, len(samples))
	return slices.DeleteFunc(samples, func(sample Sample) bool {
		hash.Reset()
		for i, value := range sample.Labels {
			sample.Labels[i] = text.Line(value)
			_, _ = hash.WriteString(sample.Labels[i])
			_ = hash.WriteByte(0)
		}
		_, repeated := seen[hash.Sum64()]
		seen[hash.Sum64()] = struct{}{}
		return repeated
	})
}
