package certificate

import (
	"cmp"
	"slices"
	"strings"

	"github.com/blindspotexporter/blindspot-exporter/internal/finding"
	"github.com/blindspotexporter/blindspot-exporter/internal/pki"
)

// Certificates are public, so whoever may edit one namespace can store a copy or a look-alike of
// any other's. What is found in a namespace therefore speaks for others only in the cases below.

// isSystem reports whether only those who run the cluster write in a namespace. Files and cluster-wide objects have none.
func (o observation) isSystem(namespace string) bool {
	return namespace == "" || namespace == "kube-system" || namespace == o.certManagerHome || strings.HasPrefix(namespace, "openshift-")
}

// vouchesFor reports whether an item may speak of a certificate to other namespaces.
func (o observation) vouchesFor(it *item, c *pki.Cert) bool {
	return o.isSystem(it.Namespace) || it.ownsCA() && c == it.main()
}

// confine returns the topics for Fold. A finding explains those of its own namespace, and
// those of others only if it is the system's or has vouched for the topic.
func (o observation) confine(t topics, namespace string) (explains, explainedBy []finding.Topic) {
	home := cmp.Or(namespace, t.home)
	local := func(topic finding.Topic) finding.Topic { return finding.About("in", home, string(topic)) }
	explains = slices.Clone(t.vouched)
	for _, topic := range t.explains {
		if !o.isSystem(namespace) {
			topic = local(topic)
		}
		explains = append(explains, topic)
	}
	for _, topic := range t.explainedBy {
		explainedBy = append(explainedBy, topic)
		if !o.isSystem(home) {
			explainedBy = append(explainedBy, local(topic))
		}
	}
	return explains, explainedBy
}
