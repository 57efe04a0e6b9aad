package incident

import (
	"fmt"
	"net/http"
	"strings"

	"github.com/blindspotexporter/blindspot-exporter/test/internal/lab"
)

// Metadata is a network plugin that refuses one node's pods the metadata service, which Install mocks.
type Metadata struct {
	cluster *lab.Cluster
	Node    *lab.Node
	open    func()
}

// NewMetadata starts a pod on the second node, to ask from.
func NewMetadata(c *lab.Cluster) *Metadata {
	i := &Metadata{cluster: c, Node: c.Nodes[1]}
	c.Apply(fmt.Sprintf("{apiVersion: v1, kind: Pod, metadata: {namespace: default, name: operator}, spec: {nodeName: %s, containers: [{name: main, image: lab.invalid/pause:1}]}}", i.Node.Name))
	c.AwaitPods("default", "", 1)
	return i
}

// Break rejects the pod network, while the node is still answered.
func (i *Metadata) Break() {
	i.open = i.Node.Firewall("forward", fmt.Sprintf("ip daddr %s tcp dport 8080 reject with tcp reset", lab.CloudIP))
	i.expectInPod("Connection refused")
	status, _ := i.Node.Get(lab.MetadataURL)
	lab.Check(i.cluster.T, lab.Expect(status == http.StatusForbidden, "the node gets status %d", status))
}

// Fix lets the pods through again.
func (i *Metadata) Fix() {
	i.open()
	i.expectInPod("403 Forbidden") // the service's own answer to a request without its header
}

func (i *Metadata) expectInPod(want string) {
	got := i.cluster.Kubectl("exec", "operator", "--", "sh", "-c", "wget -O- "+lab.MetadataURL+" 2>&1 || true")
	lab.Check(i.cluster.T, lab.Expect(strings.Contains(got, want), "the pod gets %q", got))
}
