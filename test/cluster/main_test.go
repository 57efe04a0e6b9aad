// Package cluster tests the real binary, the image and the chart on real nodes.
package cluster

import (
	"os"
	"testing"

	"github.com/blindspotexporter/blindspot-exporter/test/internal/lab"
)

func TestMain(m *testing.M) {
	lab.Isolate(lab.Isolation{Nodes: true})
	os.Exit(m.Run())
}

// newCluster starts a cluster for a test that runs beside others.
func newCluster(t *testing.T, images ...string) *lab.Cluster {
	t.Helper()
	t.Parallel()
	return lab.NewCluster(t, images...)
}
