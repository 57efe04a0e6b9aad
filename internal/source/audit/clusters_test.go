package audit

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/blindspotexporter/blindspot-exporter/internal/facts"
	"github.com/blindspotexporter/blindspot-exporter/internal/finding"
)

func TestOnlyThisClustersEntriesAreUsed(t *testing.T) {
	for name, test := range map[string]struct {
		wanted, log, delivered string
		gap                    finding.GapCause
	}{
		"one cluster needs no name": {"", "eu/prod eu/prod", "eu/prod eu/prod", ""},
		"a name":                    {"prod", "eu/non-prod eu/prod", "eu/prod", ""},
		"a full name":               {"p/us/prod", "eu/prod us/prod", "us/prod", ""},
		"several and no name":       {"", "eu/dev eu/prod eu/dev", "eu/dev", finding.Unreadable},
		"a name that two have":      {"prod", "eu/prod us/prod", "eu/prod", finding.Unreadable},
		"a misspelt name":           {"prd", "eu/prod", "", finding.NoEvents},
	} {
		t.Run(name, func(t *testing.T) {
			var log strings.Builder
			for i, cluster := range strings.Fields(test.log) {
				location, name, _ := strings.Cut(cluster, "/")
				fmt.Fprintf(&log, `{"insertId":"%d","resource":{"labels":{"project_id":"p","location":%q,"cluster_name":%q}},
					"protoPayload":{"serviceName":"k8s.io","methodName":"io.k8s.core.v1.pods.list","resourceName":"core/v1/pods","status":{"code":7}}}`,
					i, location, name)
			}
			stream := newStream(t, Options{Files: []string{"-"}, Stdin: strings.NewReader(log.String()), GKECluster: test.wanted})
			var delivered []string
			stream.Subscribe(func(e facts.AuditEvent) { delivered = append(delivered, strings.TrimPrefix(e.Cluster, "p/")) })
			got := stream.Observe(t.Context())
			if !slices.Equal(delivered, strings.Fields(test.delivered)) || got.Value.MixedClusters != (test.gap == finding.Unreadable) {
				t.Errorf("got %v, %+v", delivered, got.Value)
			}
			if test.gap != "" {
				wantGap(t, got.Readings, test.gap, "--audit.gke-cluster", "p/eu/prod")
			} else if !got.Fresh() {
				t.Errorf("got %+v", got.Readings)
			}
		})
	}
}

func TestAClientCannotChooseItsAddress(t *testing.T) {
	const event = `{"auditID":"1","verb":"get","sourceIPs":["203.0.113.7","198.51.100.9"],"responseStatus":{"code":401}}`
	stream := newStream(t, Options{Files: []string{"-"}, Stdin: strings.NewReader(event)})
	var address string
	stream.Subscribe(func(e facts.AuditEvent) { address = e.SourceIP })
	if stream.Observe(t.Context()); address != "198.51.100.9" {
		t.Errorf("got %q, which is not the peer's address", address)
	}
}
