package certificate

import (
	"slices"

	"github.com/blindspotexporter/blindspot-exporter/internal/pki"
)

// unverifiedChain is a stored chain that does not verify. A replaced CA makes
// thousands at once, so their signatures are checked on arrival and not every round.
type unverifiedChain struct {
	fault pki.Fault
	// top is as far up as the chain could be verified.
	top *pki.Cert
	// public says that the system's roots verify it, and needsSkipped that a CA in a flawed block would.
	public, needsSkipped bool
	der                  []byte
}

// newUnverifiedChain takes the partial path of a chain, before any of it is reduced to facts.
func newUnverifiedChain(chain []*pki.Cert, partial pki.Path, fault pki.Fault, skipped []*pki.Cert) *unverifiedChain {
	s := &unverifiedChain{fault: fault, top: partial.Top().Facts(), needsSkipped: pki.Reaches(chain, skipped), der: pki.DER(chain)}
	if fault.Cause == pki.UnknownIssuer {
		_, fault := pki.VerifyServer(chain, nil, "", chain[0].NotBefore)
		s.public = fault == nil
	}
	return s
}

// missingLink returns the first of the intermediates that it takes for the bundle to verify the chain, or nil.
func missingLink(chain, bundle, intermediates []*pki.Cert) *pki.Cert {
	partial, anchored := pki.BestPath(chain, bundle)
	if anchored || len(bundle) == 0 {
		return nil
	}
	// Each is tried by itself, since a search gives up among too many CAs of one name.
	for _, link := range intermediates {
		if !partial.Top().SignedBy(link) {
			continue
		}
		others := slices.DeleteFunc(slices.Clone(intermediates), func(c *pki.Cert) bool { return c.Subject == link.Subject })
		if _, fault := pki.VerifyStored(slices.Concat(chain, []*pki.Cert{link}, others), bundle); fault == nil {
			return link
		}
	}
	return nil
}

// intermediates holds those that were seen under their namespace, or under none if they may explain any chain.
type intermediates issuerIndexes

// above returns the intermediates that may lead up from the certificates of an item, the nearest first.
func (known intermediates) above(it *item, certs ...*pki.Cert) (found []*pki.Cert) {
	const most = 128
	seen := map[pki.ID]bool{}
	for pending := slices.Clone(certs); len(pending) > 0 && len(found) < most; pending = pending[1:] {
		for _, ca := range slices.Concat(known[it.scope()].namedBy(pending[0]), known[""].namedBy(pending[0])) {
			if !seen[ca.cert.Fingerprint] {
				seen[ca.cert.Fingerprint], found, pending = true, append(found, ca.cert), append(pending, ca.cert)
			}
		}
	}
	return found
}

func knownIntermediates(o observation) intermediates {
	type entry struct {
		scope string
		cert  pki.ID
	}
	known, seen := issuerIndexes{}, map[entry]bool{}
	for _, it := range o.items {
		for _, certs := range [][]*pki.Cert{it.path, it.bundle} {
			for _, c := range certs {
				if !c.IsCA || c.SelfIssued {
					continue
				}
				e := entry{it.scope(), c.Fingerprint}
				if o.vouchesFor(it, c) {
					e.scope = ""
				}
				if !seen[e] {
					seen[e] = true
					known.add(e.scope, knownCA{cert: c})
				}
			}
		}
	}
	return intermediates(known)
}
