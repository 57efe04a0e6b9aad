package certificate

import (
	"github.com/blindspotexporter/blindspot-exporter/internal/facts"
	"github.com/blindspotexporter/blindspot-exporter/internal/memo"
	"github.com/blindspotexporter/blindspot-exporter/internal/pki"
)

// linkFinder looks for the intermediates that stored chains lack. Checking signatures
// is slow, so it searches once for each chain, until the known intermediates change.
type linkFinder struct {
	parser   *pki.Parser
	searched pki.ID
	results  memo.Cache[*unverifiedChain, *pki.Cert]
}

// find returns the intermediate that would complete each item's chain, where there is one.
func (f *linkFinder) find(items []*item, intermediates []*pki.Cert) map[*item]*pki.Cert {
	if known := pki.KeysID(intermediates); known != f.searched {
		f.searched, f.results = known, memo.Cache[*unverifiedChain, *pki.Cert]{}
	}
	f.results.NextRound()
	bySubject := facts.Index(intermediates, func(c *pki.Cert) string { return c.Subject })
	links := map[*item]*pki.Cert{}
	for _, it := range items {
		chain := it.more().unverified
		if chain == nil || bySubject[chain.top.Issuer] == nil {
			continue
		}
		search := func() *pki.Cert { return missingLink(f.parser.Parse(chain.der).Certs, it.bundle, intermediates) }
		if link := f.results.Get(chain, search); link != nil {
			links[it] = link
		}
	}
	return links
}
