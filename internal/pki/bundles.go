package pki

import (
	"crypto/sha256"
	"slices"
	"sync"
)

// bundleCache has the CA bundles that were parsed last. Controllers copy one into every namespace,
// and the copies then share their work and their memory. The zero value is ready.
type bundleCache struct {
	mu     sync.Mutex
	recent []cachedBundle // the latest first
}

type cachedBundle struct {
	digest   [sha256.Size]byte
	contents Contents
}

func (c *bundleCache) get(data []byte, parse func([]byte) Contents) Contents {
	const kept = 16
	digest := sha256.Sum256(data)
	c.mu.Lock()
	i := slices.IndexFunc(c.recent, func(b cachedBundle) bool { return b.digest == digest })
	if i >= 0 {
		defer c.mu.Unlock()
		found := c.recent[i]
		copy(c.recent[1:], c.recent[:i])
		c.recent[0] = found
		return found.contents
	}
	c.mu.Unlock()

	contents := parse(data)
	onlyCAs := len(contents.Certs) > 0 && len(contents.Keys) == 0 && (contents.Certs[0].IsCA || contents.Certs[0].SelfIssued)
	if !onlyCAs {
		return contents
	}
	// Whoever appends to these must get a copy.
	contents.Problems, contents.Duplicates, contents.notForGo = slices.Clip(contents.Problems), slices.Clip(contents.Duplicates), slices.Clip(contents.notForGo)
	c.mu.Lock()
	defer c.mu.Unlock()
	c.recent = slices.Insert(c.recent[:min(len(c.recent), kept-1)], 0, cachedBundle{digest, contents})
	return contents
}
