package incident

import (
	"fmt"
	"io"
	"net/http"
	"strings"

	"github.com/blindspotexporter/blindspot-exporter/test/internal/lab"
)

// MetadataURL is the mock that stands in for the cloud's metadata service.
const MetadataURL = "http://" + lab.CloudIP + ":8080"

// Metadata is a network plugin that refuses the pods' traffic to the metadata service.
type Metadata struct {
	lab *lab.Lab
	// Fix lets the pods through again.
	Fix func()
}

// NewMetadata starts a mock of GCP's service.
func NewMetadata(l *lab.Lab) *Metadata {
	l.Control.Serve(lab.CloudIP+":8080", nil, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Metadata-Flavor", "Google")
		if r.Header.Get("Metadata-Flavor") != "Google" {
			w.WriteHeader(http.StatusForbidden)
		}
		_, _ = io.WriteString(w, "4520031799277581759")
	}))
	return &Metadata{lab: l}
}

// Flags returns the flags of the instance for a vantage.
func (*Metadata) Flags(vantage string) []string {
	return []string{"--collector.metadata", "--metadata.provider=gcp", "--metadata.endpoint=" + MetadataURL,
		"--metadata.vantage=" + vantage, "--node.name=" + lab.NodeName, "--metadata.startup-grace=0s"}
}

// Break rejects the pod network, and shows that the node is still answered.
func (m *Metadata) Break() {
	l := m.lab
	m.Fix = l.Node.Firewall("forward", fmt.Sprintf("ip daddr %s tcp dport 8080 reject with tcp reset", lab.CloudIP))
	_, fromPod := l.Pods.Get(MetadataURL)
	fromNode, _ := l.Node.Get(MetadataURL)
	lab.Check(l.T, lab.Expect(strings.Contains(fromPod, "connection refused") && fromNode != 0, "pod got %q, node got %d", fromPod, fromNode))
}
