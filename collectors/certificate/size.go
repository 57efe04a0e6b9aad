package certificate

import (
	"slices"

	"github.com/blindspotexporter/blindspot-exporter/internal/facts"
	"github.com/blindspotexporter/blindspot-exporter/internal/pki"
)

// What an item takes in all: in its watch, its baseline, its series and a round.
const itemBytes, bundledCABytes, secretBytes = 1000, 60, 100

// itemList is the items of one object.
type itemList []*item

// Size implements facts.Sharer.
func (items itemList) Size(shared func(id string, bytes int)) (own int) {
	for _, it := range items {
		own += itemBytes + len(it.Name) + len(it.Item) + bundledCABytes*len(it.bundle)
		more := it.more()
		for _, certs := range [][]*pki.Cert{it.path, it.bundle, more.skipped} {
			for _, c := range certs {
				if c.IsShared() {
					shared(string(c.Fingerprint), c.Size())
				} else {
					own += c.Size()
				}
			}
		}
		if more.unverified != nil {
			own += len(more.unverified.der)
		}
		own += facts.Size(slices.Concat(more.problems, more.duplicates), nil) + facts.Size(more.crls, nil)
	}
	return own
}

// Size implements facts.Sharer.
func (s *storedSecret) Size(shared func(id string, bytes int)) int {
	return secretBytes + len(s.name) + s.items.Size(shared)
}
