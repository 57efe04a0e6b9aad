package audit

import (
	"fmt"
	"slices"
	"strings"

	"github.com/blindspotexporter/blindspot-exporter/internal/finding"
	"github.com/blindspotexporter/blindspot-exporter/internal/source/audit/input"
	"github.com/blindspotexporter/blindspot-exporter/internal/text"
)

// clusterFilter picks this cluster's events from a log that the clusters of a Google Cloud project share.
type clusterFilter struct {
	// wanted is [[PROJECT/]LOCATION/]NAME, or empty for whichever cluster is the only one.
	wanted string
	// matching and others are the first few clusters that were seen.
	matching, others []string
}

// admits notes an event's cluster, which is empty in any other kind of log.
func (c *clusterFilter) admits(cluster string) bool {
	const mostNoted = 10
	if cluster == "" {
		return true
	}
	matches := c.wanted == "" || strings.HasSuffix("/"+cluster, "/"+c.wanted)
	seen := &c.others
	if matches {
		seen = &c.matching
	}
	if len(*seen) < mostNoted && !slices.Contains(*seen, cluster) {
		*seen = append(*seen, cluster)
	}
	return matches && !c.mixed()
}

func (c *clusterFilter) mixed() bool { return len(c.matching) > 1 }

func (c *clusterFilter) gap() error {
	const setting = "--audit.gke-cluster (audit.pubsub.cluster in the chart)"
	switch {
	case c.mixed():
		return input.Gap(finding.Unreadable, fmt.Sprintf(
			"The audit log has events of several clusters, so none is used: %s. Name this one with %s.", text.List(c.matching), setting))
	case len(c.matching) == 0 && len(c.others) > 0:
		return input.Gap(finding.NoEvents, fmt.Sprintf(
			"The audit log has refusals of %s, and none of %s. Correct %s, or limit the log sink to this cluster.",
			text.List(c.others), c.wanted, setting))
	}
	return nil
}
