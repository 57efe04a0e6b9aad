package webhook

import (
	"fmt"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/blindspotexporter/blindspot-exporter/internal/facts"
	"github.com/blindspotexporter/blindspot-exporter/internal/finding"
)

// guardsPods reports whether the hook fails closed on making or scheduling any pods at all.
func guardsPods(hook facts.Hook) bool {
	anywhere := facts.Namespace{Name: metav1.NamespaceDefault}
	return hook.Admission != nil && !hook.FailOpen && hook.Target.URL == "" &&
		(matchesRules(hook.Admission, createPod(anywhere, nil)) || matchesRules(hook.Admission, bindPod(anywhere)))
}

// blocks reports whether the hook, while down, would stop pods with one of the label sets in a namespace.
func (o *observation) blocks(namespace string, podLabels []labels.Set) bool {
	in, known := o.cluster.namespaces[namespace]
	return known && guardsPods(o.hook) && (matches(o.hook, bindPod(in)) ||
		slices.ContainsFunc(podLabels, func(set labels.Set) bool { return matches(o.hook, createPod(in, set)) }))
}

func (o *observation) blocksPodsOf(other *observation) bool {
	return len(other.podLabels) > 0 && o.blocks(other.backend.Namespace, other.podLabels)
}

// lockedWith returns another backend's hook that blocks this one's pods, and whose pods this one blocks.
func (o *observation) lockedWith() *observation {
	for _, other := range o.cluster.guards {
		if other.backend.ServerName != o.backend.ServerName && o.blocksPodsOf(other) && other.blocksPodsOf(o) {
			return other
		}
	}
	return nil
}

func exempt(namespace string) string {
	return fmt.Sprintf("Exempt the namespaces that it needs to come back, by adding to its namespaceSelector:\n  matchExpressions: [{key: kubernetes.io/metadata.name, operator: NotIn, values: [%q, kube-system]}]", namespace)
}

// checkDeadlock reports a hook that could not come back after losing all its pods.
// It is a warning only if the hook would really block them itself.
func checkDeadlock(o *observation) []finding.Finding {
	if !guardsPods(o.hook) {
		return nil
	}
	f := finding.Finding{
		Reason: finding.WebhookDeadlockRisk, Severity: finding.Info, Object: o.hook.Object, Fix: exempt(o.backend.Namespace),
		ExplainedBy: []finding.Topic{finding.About("deadlock", o.hook.Kind, o.hook.Name, o.hook.Item)},
	}
	switch other := o.lockedWith(); {
	case o.blocksPodsOf(o) && o.hook.Admission.Conditional:
		f.Cause, f.Evidence = "blocks_own_pods", "Its rules and selectors match its own pods. Unless its matchConditions exempt them, it cannot come back once they are all gone."
	case o.blocksPodsOf(o):
		f.Severity, f.Cause = finding.Warning, "blocks_own_pods"
		f.Evidence = fmt.Sprintf("It fails closed and matches its own pods in namespace %s. Once they are all gone, it refuses their replacements.", o.backend.Namespace)
	case other != nil:
		f.Cause, f.Evidence = "mutual", fmt.Sprintf("It and %s fail closed on each other's pods. If both go down at once, neither comes back.", other.hook.Object)
	case o.blocks(metav1.NamespaceSystem, []labels.Set{nil}):
		f.Cause, f.Evidence = "blocks_kube_system", "It fails closed on pods in kube-system. If it goes down with the network or DNS pods, it blocks what it needs to come back."
	default:
		return nil
	}
	return []finding.Finding{f}
}

// deadlocked raises "no endpoints" to the reason why they will not come back.
func deadlocked(o *observation, v verdict) verdict {
	unlock := "Set failurePolicy: Ignore until its pods run:" + editCommand(o) + "\n" + exempt(o.backend.Namespace)
	switch other := o.lockedWith(); {
	case o.blocksPodsOf(o) && (!o.hook.Admission.Conditional || o.complaint.count > 0):
		v.cause, v.fix = "self_deadlock", unlock
		v.evidence += " It matches its own pods, so it refuses their replacements."
	case other != nil && len(other.backend.Endpoints) == 0:
		v.cause, v.fix = "mutual_deadlock", unlock
		v.evidence += fmt.Sprintf(" It and %s are both down, and refuse each other's pods.", other.hook.Object)
	case o.blocks(metav1.NamespaceSystem, []labels.Set{nil}):
		v.evidence += " It also blocks pods in kube-system, which its own may be waiting for."
	}
	return v
}
