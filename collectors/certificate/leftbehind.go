package certificate

import (
	"fmt"
	"slices"
	"strings"

	"github.com/blindspotexporter/blindspot-exporter/internal/finding"
	"github.com/blindspotexporter/blindspot-exporter/internal/state"
	"github.com/blindspotexporter/blindspot-exporter/internal/text"
)

// byIssuer finds the certificates that a CA has signed: by its key, or by its key identifier.
type byIssuer map[string][]*item

func indexByIssuer(items []*item) byIssuer {
	index := byIssuer{}
	for _, it := range items {
		switch {
		case it.path == nil || it.main().SelfIssued:
		case len(it.path) > 1:
			index[string(it.path[1].Key)] = append(index[string(it.path[1].Key)], it)
		case it.main().IssuerKeyName != "":
			index[string(it.main().IssuerKeyName)] = append(index[string(it.main().IssuerKeyName)], it)
		}
	}
	return index
}

func (index byIssuer) signedBy(ca state.Identity) []*item {
	if ca.IssuerKey != ca.Key || ca.Root == ca.Key { // only a root's record has its own key identifier
		return index[ca.Key]
	}
	return slices.Concat(index[ca.Key], index[ca.Root])
}

// replacedCAFix says what a replaced CA has left behind, and how to finish the change or undo it.
func replacedCAFix(f *finding.Finding, it *item, left []*item) {
	clients := "every client the new CA"
	if isControlPlane(it) {
		clients += ", kubeconfigs on nodes included"
	}
	f.Fix = "If nobody meant this, restore the old certificate and key from a backup. Otherwise give " + clients + "."
	if len(left) == 0 {
		return
	}
	var names, renewals []string
	for _, leaf := range left {
		names, f.Affects = append(names, leaf.String()), append(f.Affects, leaf.Object)
		const mostCommands = 10
		if leaf.certificate != "" && len(renewals) < mostCommands {
			renewals = append(renewals, text.Command("cmctl", "renew", "-n", leaf.Namespace, leaf.certificate))
		}
	}
	f.Evidence += fmt.Sprintf(" Clients that hold only the new CA refuse what is still signed by the old key: %s.", text.List(names))
	f.Fix += " Then issue again what the old key signed."
	if renewals != nil {
		f.Fix += " cert-manager does not do so when a CA changes, until it is told to:" + strings.Join(renewals, "")
	}
}

func isControlPlane(it *item) bool {
	system := strings.HasPrefix(it.Namespace, "kube-") || strings.HasPrefix(it.Namespace, "openshift-")
	return it.certificate == "" && (system || it.Namespace == "" || it.Name == rootCAName)
}
