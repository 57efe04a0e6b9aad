package certificate

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"time"

	"github.com/blindspotexporter/blindspot-exporter/collectors"
	"github.com/blindspotexporter/blindspot-exporter/internal/facts"
	"github.com/blindspotexporter/blindspot-exporter/internal/finding"
	"github.com/blindspotexporter/blindspot-exporter/internal/pki"
	"github.com/blindspotexporter/blindspot-exporter/internal/text"
)

// observation is everything that one round judges.
type observation struct {
	// items holds each place once, and of identical bundles only one, which copies counts.
	items  []*item
	copies map[*item]int
	// servers holds every item with a server, a hook's endpoints one by one.
	servers []*item
	// tracked holds the items that have a baseline.
	tracked    []*item
	superseded map[*item]bool
	// intermediates are those seen anywhere, which may complete a chain.
	intermediates []*pki.Cert
	// incomplete says that a source failed, so that absence does not mean deletion.
	incomplete bool
	ingresses  []ingress
	renewals   map[facts.Ref]renewal
	events     []facts.Event
}

// renewal is cert-manager's plan for the certificate that ends at notAfter.
type renewal struct {
	secret       facts.Ref
	at, notAfter time.Time
}

func (o observation) renewBy(it *item) time.Time {
	plan, ok := o.renewals[facts.Ref{Kind: it.Kind, Namespace: it.Namespace, Name: it.Name}]
	if ok && it.path != nil && (plan.notAfter.IsZero() || plan.notAfter.Equal(it.main().NotAfter)) {
		return plan.at
	}
	return it.renewBy
}

// observe does a round's reading and dialling.
func (c *collector) observe(ctx context.Context, round *collectors.Round) (o observation) {
	items := c.readNamed(round, &o)
	// While the API server is away, the watches still give what they last knew.
	ping := c.cluster.Ping(ctx)
	if round.Usable(ping) {
		items = append(items, c.readCluster(ctx, round, &o)...)
	} else if !finding.IsGap(ping, finding.Disabled) {
		o.incomplete = true
	}
	if api, err := c.cluster.Endpoint(); err == nil {
		o.servers = rootCAItems(items, api)
		items = append(items, apiServerItem(c.parser, api))
		if finding.IsGap(ping, finding.Untrusted) { // that is a finding in itself
			round.Checked()
		}
	}
	o.servers = append(withServer(items), o.servers...)
	round.Usable(dialServers(ctx, c.tls, o.servers))
	items = answered(items)
	// The API server's own chain alone does not make a round: that can be read without any right.
	if slices.ContainsFunc(items, func(it *item) bool { return it.Kind != "APIServer" && !it.empty() }) {
		round.Checked()
	}

	o.items, o.copies = distinct(items)
	o.superseded, o.intermediates = superseded(items), knownIntermediates(o.items)
	completeStrays(c.parser, o.items, o.intermediates)
	o.tracked = slices.DeleteFunc(items, func(it *item) bool {
		return it.main() == nil || it.companion || it.more().hook != "" || o.superseded[it]
	})
	return o
}

// readNamed returns the items of the files and endpoints that flags name.
func (c *collector) readNamed(round *collectors.Round, o *observation) []*item {
	items, err := c.files.read(c.config.Paths)
	o.incomplete = !round.Usable(err)
	if keys := c.files.foreignKeys; keys != nil {
		round.Skip(finding.Gap{Source: "keys", Cause: finding.NotProbeable, Fix: "These keys belong to another user, so they are not compared with their certificates: " + text.List(keys) + "."})
	}
	if len(items) == 0 && len(c.config.Paths) > 0 && err == nil {
		round.Skip(finding.Gap{Source: "files", Cause: finding.NotFound, Fix: "There is no certificate in " + text.List(c.config.Paths) + ". Correct --certificate.path."})
	}
	// Once there were files, their absence is news too: it clears their findings.
	c.hadFiles = c.hadFiles || len(items) > 0
	if c.hadFiles {
		round.Checked()
	}
	for _, e := range c.endpoints {
		it, err := e.item(c.parser)
		round.Usable(err)
		items = append(items, it)
	}
	return items
}

// distinct keeps one of each set of identical bundles in the cluster, and counts its copies.
// It prefers the copy that is least likely to be deleted, so that its series last.
func distinct(items []*item) (kept []*item, copies map[*item]int) {
	type group struct {
		best *item
		size int
	}
	groups := map[string]*group{}
	for _, it := range items {
		more := it.more()
		if it.path != nil || it.Kind == fileKind || len(it.bundle) == 0 || it.revision || len(more.crls) > 0 {
			kept = append(kept, it)
			continue
		}
		key := string(it.bundle[0].Fingerprint)
		for _, c := range it.bundle[1:] {
			key += string(c.Fingerprint)
		}
		key += strings.Join(more.problems, "") + strings.Join(more.duplicates, "")
		g := groups[key]
		if g == nil {
			g = &group{best: it}
			groups[key] = g
		}
		g.size++
		if cmp.Or(cmp.Compare(transience(it), transience(g.best)), it.Compare(g.best.Object)) < 0 {
			g.best = it
		}
	}
	copies = map[*item]int{}
	for _, g := range groups {
		kept, copies[g.best] = append(kept, g.best), g.size
	}
	return kept, copies
}

// transience ranks the copies of a bundle, lowest for the one that will last longest.
func transience(it *item) int {
	switch {
	case it.Name == rootCAName && it.Namespace == "kube-system":
		return 0
	case it.Name == rootCAName:
		return 1
	case it.Namespace == "":
		return 2
	case !it.companion:
		return 3
	}
	return 4
}
