package pki

import "slices"

// Path is a chain of signatures, leaf first.
type Path []*Cert

// End returns the certificate on the path that ends first.
func (p Path) End() *Cert {
	return slices.MinFunc(p, func(a, b *Cert) int { return a.NotAfter.Compare(b.NotAfter) })
}

// Start returns the certificate on the path that begins last.
func (p Path) Start() *Cert {
	return slices.MaxFunc(p, func(a, b *Cert) int { return a.NotBefore.Compare(b.NotBefore) })
}

// Top returns the last certificate.
func (p Path) Top() *Cert { return p[len(p)-1] }

// maxSignatureChecks bounds the work on a bundle of cross-signed or look-alike CAs.
const maxSignatureChecks = 100

// BestPath gets dates and explains; crypto/x509 gives the verdict. It links chain[0] to one of the anchors,
// through the rest of the chain. Dates do not matter to the links; of several paths, the longest-lived wins.
// If no path reaches an anchor, it returns the longest-lived partial one and false.
func BestPath(chain, anchors []*Cert) (Path, bool) {
	s := search{intermediates: chain[1:], anchors: anchors, budget: maxSignatureChecks}
	s.extend(Path{chain[0]})
	if s.anchored != nil {
		return s.anchored, true
	}
	return s.partial, false
}

type search struct {
	intermediates, anchors []*Cert
	budget                 int
	anchored, partial      Path
}

func (s *search) extend(path Path) {
	top := path.Top()
	if holds(s.anchors, top) {
		s.anchored = better(s.anchored, path)
		return
	}
	extended := false
	for _, candidates := range [][]*Cert{s.anchors, s.intermediates} {
		for _, issuer := range candidates {
			if s.budget == 0 || !top.namesIssuer(issuer) || holds(path, issuer) {
				continue
			}
			// A CA's earlier edition has the same key, so it seems to have signed its renewal.
			if issuer.Key == top.Key && top.SelfIssued && !holds(s.anchors, issuer) {
				continue
			}
			s.budget--
			if top.SignedBy(issuer) {
				extended = true
				s.extend(append(slices.Clip(path), issuer))
			}
		}
	}
	if !extended {
		s.partial = better(s.partial, path)
	}
}

func better(best, other Path) Path {
	if best == nil || other.End().NotAfter.After(best.End().NotAfter) {
		return other
	}
	return best
}
