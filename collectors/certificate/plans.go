package certificate

import (
	"time"

	"github.com/blindspotexporter/blindspot-exporter/internal/pki"
)

// plans holds the Secret of each certificate that cert-manager is not yet due to renew.
type plans map[plannedCertificate]string

type plannedCertificate struct {
	namespace   string
	fingerprint pki.ID
}

func indexPlans(o observation) plans {
	index := plans{}
	for _, it := range o.items {
		if at, planned := o.plannedRenewal(it); planned && !o.now.After(at.Add(renewalGrace(it.main()))) {
			index[plannedCertificate{it.Namespace, it.main().Fingerprint}] = it.Name
		}
	}
	return index
}

// covers reports whether c, which puts the item in a stage, is still to be renewed as its owner planned.
// That holds in its own Secret, and for the webhook that serves it or has it injected. Other copies are not renewed.
func (p plans) covers(it *item, s stage, c *pki.Cert) bool {
	if s != overdue && s != endsSoon && s != endsImminently {
		return false
	}
	secret, planned := p[plannedCertificate{it.scope(), c.Fingerprint}]
	return planned && (it.Kind == secretKind && it.Name == secret || it.more().hook != "")
}

// renewalGrace is the time that an owner gets to do a renewal that has fallen due.
func renewalGrace(c *pki.Cert) time.Duration { return min(time.Hour, c.Lifetime()/100) }
