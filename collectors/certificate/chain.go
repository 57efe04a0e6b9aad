package certificate

import (
	"slices"

	"github.com/blindspotexporter/blindspot-exporter/internal/pki"
)

// unverifiedChain is a chain that the CA stored with it does not verify. A replaced CA makes
// thousands at once, so their signatures are checked on arrival and not every round.
type unverifiedChain struct {
	fault pki.Fault
	// top is as far up as the chain could be verified.
	top *pki.Cert
	// public says that the system's roots verify it.
	public bool
	der    []byte
}

// newUnverifiedChain takes the partial path of a chain, before any of it is reduced to facts.
func newUnverifiedChain(chain []*pki.Cert, partial pki.Path, bundle []*pki.Cert) *unverifiedChain {
	s := &unverifiedChain{fault: pki.Untrusted(partial, bundle), top: partial.Top().Facts(), der: pki.DER(chain)}
	if s.fault.Cause == pki.UnknownIssuer {
		_, fault := pki.VerifyServer(chain, nil, "", chain[0].NotBefore)
		s.public = fault == nil
	}
	return s
}

// missingLink returns the first of the intermediates that it takes to reach the bundle, or nil.
func missingLink(chain, bundle, intermediates []*pki.Cert) *pki.Cert {
	path, anchored := pki.BestPath(slices.Concat(chain, intermediates), bundle)
	if i := slices.IndexFunc(path, func(c *pki.Cert) bool { return !slices.Contains(chain, c) }); anchored && i >= 0 {
		return path[i]
	}
	return nil
}

func knownIntermediates(items []*item) (intermediates []*pki.Cert) {
	seen := map[pki.ID]bool{}
	for _, it := range items {
		for _, certs := range [][]*pki.Cert{it.path, it.bundle} {
			for _, c := range certs {
				if c.IsCA && !c.SelfIssued && !seen[c.Fingerprint] {
					seen[c.Fingerprint], intermediates = true, append(intermediates, c)
				}
			}
		}
	}
	return intermediates
}
