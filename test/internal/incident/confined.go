package incident

import (
	"fmt"

	"github.com/blindspotexporter/blindspot-exporter/test/internal/lab"
)

// Confined is a controller that needs root, in a namespace that forbids it.
type Confined struct{ cluster *lab.Cluster }

// NewConfined sets up the namespace.
func NewConfined(c *lab.Cluster) *Confined {
	c.Namespace("juju", "pod-security.kubernetes.io/enforce: restricted")
	return &Confined{c}
}

// Break deploys the controller as a user that the namespace admits, and waits until it has crashed again.
func (i *Confined) Break() {
	c := i.cluster
	c.Apply(fmt.Sprintf(`{apiVersion: apps/v1, kind: StatefulSet, metadata: {namespace: juju, name: controller}, spec: {selector: {matchLabels: {app: controller}},
		template: {metadata: {labels: {app: controller}}, spec: {terminationGracePeriodSeconds: 1, containers: [{name: api-server, image: lab.invalid/busybox:1,
			args: ["echo mongod >/root/mongo.sh && mkdir -p /var/lib/juju/tools && exec httpd -f -p 8080"],
			readinessProbe: {tcpSocket: {port: 8080}, periodSeconds: 1}, securityContext: {%s}}]}}}}`, lab.Restricted))
	c.Eventually("the controller to crash", func() error {
		restarts := c.Kubectl("get", "pods", "-n", "juju", "-o", "jsonpath={.items[*].status.containerStatuses[0].restartCount}")
		return lab.Expect(restarts != "" && restarts != "0", "%q restarts", restarts)
	})
}

// Fix pastes the commands for a workload that must be root.
func (i *Confined) Fix(commands []string) {
	i.cluster.Paste(commands...)
	i.cluster.AwaitPods("juju", "app=controller", 1)
}
