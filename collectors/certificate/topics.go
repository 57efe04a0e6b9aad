package certificate

import (
	"strings"

	"github.com/blindspotexporter/blindspot-exporter/internal/facts"
	"github.com/blindspotexporter/blindspot-exporter/internal/finding"
	"github.com/blindspotexporter/blindspot-exporter/internal/pki"
)

// topics say which findings have one cause, so that finding.Fold can merge them.
type topics struct{ explains, explainedBy []finding.Topic }

const anyCAReplaced finding.Topic = "a CA was replaced"

// shared is for findings that explain each other: the first stands for all.
func shared(parts ...string) topics {
	same := []finding.Topic{finding.About(parts...)}
	return topics{same, same}
}

// datesOf is the topic of anything that depends on a certificate's dates. storedDatesOf is that of the
// object that stores it, which explains the others, since that is where it is renewed.
func datesOf(c *pki.Cert) finding.Topic { return finding.About("dates", string(c.Fingerprint)) }

func storedDatesOf(c *pki.Cert) finding.Topic {
	return finding.About("dates held", string(c.Fingerprint))
}

func expiryTopics(it *item, s stage, c *pki.Cert) topics {
	if storesIt := it.path != nil && c == it.main() && !it.more().live; storesIt && s != notYetValid {
		stored := []finding.Topic{storedDatesOf(c)}
		return topics{stored, stored}
	}
	return topics{[]finding.Topic{datesOf(c)}, []finding.Topic{storedDatesOf(c), datesOf(c)}}
}

func storedCATopics(it *item) topics {
	top := it.unverified.top
	return shared("left behind", top.Issuer, string(top.IssuerKeyName), string(it.bundle[0].Key))
}

func serverTopics(address string, path pki.Path, fault *pki.Fault) topics {
	same := finding.About("trust", address, fault.Detail)
	t := topics{[]finding.Topic{same, finding.About("x509", address)}, []finding.Topic{same}}
	if fault.Cause == pki.Expired || fault.Cause == pki.NotYetValid {
		t.explainedBy = []finding.Topic{storedDatesOf(path.End()), datesOf(path.End()), same}
	}
	return t
}

func reloadTopics(it, renewed *item) topics {
	same := finding.About("stale", renewed.String())
	return topics{[]finding.Topic{same, storedDatesOf(it.main())}, []finding.Topic{same}}
}

func eventTopics(event facts.Event) topics {
	quote, address := trustError(event)
	same := finding.About("x509 event", address)
	causes := []finding.Topic{finding.About("x509", address), finding.About("x509", address+":443")}
	if strings.Contains(quote, "unknown authority") {
		causes = append(causes, anyCAReplaced)
	}
	return topics{[]finding.Topic{same}, append(causes, same)}
}

// driftTopics make one finding of everything that one CA's replacement changed, the signer's if it is seen.
func driftTopics(it *item, c change) topics {
	if c.oldKey == "" {
		return topics{}
	}
	replaced := finding.About("ca replaced", c.oldKey, c.newKey)
	signer := finding.About("signer replaced", c.oldKey, c.newKey)
	t := topics{[]finding.Topic{replaced}, []finding.Topic{signer, replaced}}
	if it.isSigner() {
		t = topics{[]finding.Topic{signer}, []finding.Topic{signer}}
	}
	if c.alarming() {
		t.explains = append(t.explains, anyCAReplaced)
	}
	return t
}
