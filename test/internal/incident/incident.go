// Package incident stages five failures, each after a public report, on real nodes.
// Each Break shows that its fault is real, and each Fix that it is gone.
package incident

import "github.com/blindspotexporter/blindspot-exporter/test/internal/lab"

// Images returns those that a cluster needs for the five.
func Images() []string { return []string{"blindspot-exporter", "workload", "busybox"} }

// ChartPods is how many pods Install starts on two nodes, beside the Deployment's.
const ChartPods = 7

// Install installs the chart with its DaemonSets and logs on, and with short intervals. It returns Helm's notes.
func Install(c *lab.Cluster, values ...string) string {
	c.T.Helper()
	c.ServeMetadata()
	c.Namespace(lab.ChartNamespace, "pod-security.kubernetes.io/enforce: privileged")
	c.Kubectl("label", "node", c.Nodes[0].Name, "node-role.kubernetes.io/control-plane=true") // as k3s and RKE2 have it
	return c.Helm("install", append([]string{
		"logs.enabled=true", "extraArgs={--interval=2s,--probe.timeout=2s,--state.write-interval=1s}",
		"nodeFiles.enabled=true", "nodeFiles.extraArgs={--interval=2s}",
		"auditFiles.enabled=true", "auditFiles.extraArgs={--interval=2s,--rbac.loop-duration=3s}",
		"metadata.enabled=true", "metadata.provider=gcp", "metadata.endpoint=" + lab.MetadataURL, "metadata.extraArgs={--interval=2s}",
	}, values...)...)
}
