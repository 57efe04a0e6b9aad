package certificate

import (
	"cmp"
	"math"
	"slices"
	"strconv"

	"github.com/blindspotexporter/blindspot-exporter/internal/metric"
	"github.com/blindspotexporter/blindspot-exporter/internal/pki"
)

const (
	notAfterMetric   = "blindspot_certificate_not_after_timestamp_seconds"
	notBeforeMetric  = "blindspot_certificate_not_before_timestamp_seconds"
	chainEndMetric   = "blindspot_certificate_chain_not_after_timestamp_seconds"
	infoMetric       = "blindspot_certificate_info"
	copiesMetric     = "blindspot_certificate_bundle_copies"
	supersededMetric = "blindspot_certificate_superseded"
	fileCAMetric     = "blindspot_certificate_file_ca_info"
	crlMetric        = "blindspot_certificate_crl_next_update_timestamp_seconds"
)

func (c *collector) Metrics() []metric.Family {
	place := []string{"kind", "namespace", "name", "item"}
	dated := slices.Concat(place, []string{"position"}, metric.CopiedLabelNames(c.config.CopyLabels))
	return []metric.Family{
		{Name: notAfterMetric, Help: "When a certificate ends. position counts the CAs of a bundle, and is 0 for a leaf. A renewal keeps the series.", Labels: dated},
		{Name: notBeforeMetric, Help: "When a certificate begins.", Labels: dated},
		{Name: chainEndMetric, Help: "When a leaf's best chain ends, if an issuer ends before the leaf does.", Labels: dated},
		{Name: infoMetric, Help: "Names and public key digest of a certificate.", Labels: slices.Concat(place, []string{"position", "subject", "issuer", "key"})},
		{Name: copiesMetric, Help: "How many places hold this very bundle. Only one of them has series.", Labels: place},
		{Name: supersededMetric, Help: "1 for a place that something newer has replaced. It is not judged.", Labels: place},
		{Name: fileCAMetric, Help: "Digest of the CA keys in a file, to compare between nodes.", Labels: []string{"name", "item", "keys"}},
		{Name: crlMetric, Help: "When a revocation list runs out.", Labels: place},
	}
}

// measure adds the soonest ends first, so that the series limit keeps those.
func (c *collector) measure(samples metric.Samples, o observation) {
	end := func(it *item) float64 {
		if limiting := it.limiting(); limiting != nil && !o.superseded[it] {
			return metric.Timestamp(limiting.NotAfter)
		}
		return math.MaxFloat64
	}
	slices.SortFunc(o.items, func(a, b *item) int {
		if order := cmp.Compare(end(a), end(b)); order != 0 {
			return order
		}
		return a.Compare(b.Object)
	})
	for _, it := range o.items {
		certs := it.bundle
		if it.path != nil {
			certs = it.path[:1]
		}
		for i, cert := range certs {
			dated := make([]string, 5+len(c.config.CopyLabels))
			copy(dated, []string{it.Kind, it.Namespace, it.Name, it.Item, strconv.Itoa(i)})
			copy(dated[5:], it.labels)
			samples.Add(notAfterMetric, metric.Timestamp(cert.NotAfter), dated...)
			samples.Add(notBeforeMetric, metric.Timestamp(cert.NotBefore), dated...)
			samples.Add(infoMetric, 1, it.Kind, it.Namespace, it.Name, it.Item, dated[4], cert.Subject, cert.Issuer, string(cert.Key))
			if it.path != nil && it.limiting() != cert {
				samples.Add(chainEndMetric, metric.Timestamp(it.limiting().NotAfter), dated...)
			}
		}
		add := func(name string, value float64) { samples.Add(name, value, it.Kind, it.Namespace, it.Name, it.Item) }
		if o.copies[it] > 1 {
			add(copiesMetric, float64(o.copies[it]))
		}
		if crl, ok := firstDue(it.more().crls); ok {
			add(crlMetric, metric.Timestamp(crl.NextUpdate))
		}
		if o.superseded[it] {
			add(supersededMetric, 1)
		} else if it.Kind == fileKind && len(certs) > 0 && certs[0].IsCA {
			samples.Add(fileCAMetric, 1, it.Name, it.Item, string(pki.KeysID(certs)))
		}
	}
}
