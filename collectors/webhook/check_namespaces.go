package webhook

import (
	"cmp"
	"fmt"

	corev1 "k8s.io/api/core/v1"

	"github.com/blindspotexporter/blindspot-exporter/internal/facts"
	"github.com/blindspotexporter/blindspot-exporter/internal/finding"
	"github.com/blindspotexporter/blindspot-exporter/internal/text"
)

// checkNamespaces reports each namespace with a deletion failure condition. It
// stands alone only if no finding explains the hooks that the condition names.
func checkNamespaces(namespaces []facts.Namespace, mentions mentioner) (findings []finding.Finding) {
	causes := map[corev1.NamespaceConditionType]string{
		corev1.NamespaceDeletionContentFailure:   "content_failure",
		corev1.NamespaceDeletionDiscoveryFailure: "discovery_failure",
		corev1.NamespaceDeletionGVParsingFailure: "group_version_parsing_failure",
	}
	for _, namespace := range namespaces {
		f := finding.Finding{
			Reason: finding.NamespaceStuckTerminating, Severity: finding.Warning, Object: finding.Object{Kind: "Namespace", Name: namespace.Name},
			Evidence: fmt.Sprintf("It has been Terminating since %s.", text.Time(namespace.Deleted)),
			Fix: "Repair what the condition names, and deletion goes on by itself. Do not remove the finalizer, which strands the contents. See:" +
				text.Command("kubectl", "describe", "namespace", namespace.Name),
		}
		for _, condition := range namespace.Failures {
			if causes[condition.Type] == "" {
				continue
			}
			f.Cause = cmp.Or(f.Cause, causes[condition.Type])
			f.Evidence += fmt.Sprintf(" %s: %s", condition.Type, text.Shorten(condition.Message, 500))
			for _, mention := range mentions.find(condition.Message) {
				f.ExplainedBy = append(f.ExplainedBy, hookTopic(mention))
			}
		}
		if f.Cause != "" {
			findings = append(findings, f)
		}
	}
	return findings
}
