package metric

import (
	"hash/maphash"

	"github.com/blindspotexporter/blindspot-exporter/internal/text"
)

// Limit makes the samples fit to expose: label values become printable UTF-8,
// repeated series go (one would fail the whole scrape), and each family keeps
// its first limit series. It returns how many each family lost to the limit.
func (s Samples) Limit(limit int) map[string]int {
	dropped := map[string]int{}
	var hash maphash.Hash
	for name, samples := range s {
		seen := make(map[uint64]struct{}, len(samples))
		kept := samples[:0]
		for _, sample := range samples {
			hash.Reset()
			for i, value := range sample.Labels {
				sample.Labels[i] = text.Line(value)
				_, _ = hash.WriteString(sample.Labels[i])
				_ = hash.WriteByte(0)
			}
			if _, repeated := seen[hash.Sum64()]; repeated {
				continue
			}
			seen[hash.Sum64()] = struct{}{}
			if len(kept) < limit {
				kept = append(kept, sample)
			} else {
				dropped[name]++
			}
		}
		s[name] = kept
	}
	return dropped
}
