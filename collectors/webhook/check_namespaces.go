package webhook

import (
	"cmp"
	"fmt"

	corev1 "k8s.io/api/core/v1"

	"github.com/blindspotexporter/blindspot-exporter/internal/facts"
	"github.com/blindspotexporter/blindspot-exporter/internal/finding"
	"github.com/blindspotexporter/blindspot-exporter/internal/text"
)

// checkNamespace reads a namespace's conditions. A deletion failure is bad.
func checkNamespace(namespace facts.Namespace) finding.Verdict {
	var cause finding.Cause
	var conditions string
	for _, condition := range namespace.Failures {
		if c := deletionCause(condition.Type); c != "" {
			cause = cmp.Or(cause, c)
			conditions += fmt.Sprintf(" %s: %s", condition.Type, text.Shorten(condition.Message, 500))
		}
	}
	if cause == "" {
		return finding.Verdict{}
	}
	return finding.Verdict{
		Reason: finding.NamespaceStuckTerminating, Cause: cause, Severity: finding.Warning,
		Evidence: fmt.Sprintf("Namespace %s has been Terminating since %s.%s",
			namespace.Name, text.Time(namespace.Deleted), conditions),
		Fix: finding.Say("Repair what the condition names, and deletion goes on by itself. " +
			"Do not remove the finalizer, which strands the contents. See:").
			Run(finding.Kubectl("describe", "namespace").Arg(namespace.Name)),
	}
}

func deletionCause(condition corev1.NamespaceConditionType) finding.Cause {
	switch condition {
	case corev1.NamespaceDeletionContentFailure:
		return finding.CauseContentFailure
	case corev1.NamespaceDeletionDiscoveryFailure:
		return finding.CauseDiscoveryFailure
	case corev1.NamespaceDeletionGVParsingFailure:
		return finding.CauseGroupVersionParsingFailure
	default:
		return ""
	}
}
