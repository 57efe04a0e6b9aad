package certificate

import (
	"slices"

	"github.com/blindspotexporter/blindspot-exporter/internal/memo"
	"github.com/blindspotexporter/blindspot-exporter/internal/pki"
)

// linkFinder looks for the intermediates that stored chains lack. Checking signatures
// is slow, so it searches once for each chain, until the known intermediates change.
type linkFinder struct {
	parser  *pki.Parser
	results memo.Cache[linkSearch, *pki.Cert]
}

type linkSearch struct {
	chain *unverifiedChain
	among pki.ID
}

// find returns the intermediate that would complete each item's chain, where there is one.
func (f *linkFinder) find(items []*item, known intermediates) map[*item]*pki.Cert {
	f.results.NextRound()
	links, digests := map[*item]*pki.Cert{}, map[string]pki.ID{}
	for scope, certs := range known {
		digests[scope] = pki.KeysID(certs)
	}
	for _, it := range items {
		chain := it.more().unverified
		if chain == nil {
			continue
		}
		search := func() *pki.Cert {
			candidates := known.forItem(it)
			if !slices.ContainsFunc(candidates, func(c *pki.Cert) bool { return c.Subject == chain.top.Issuer }) {
				return nil
			}
			return missingLink(f.parser.Parse(chain.der).Certs, it.bundle, candidates)
		}
		if link := f.results.Get(linkSearch{chain, digests[""] + digests[it.scope()]}, search); link != nil {
			links[it] = link
		}
	}
	return links
}
