package webhook

import (
	"fmt"
	"maps"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/blindspotexporter/blindspot-exporter/internal/facts"
	"github.com/blindspotexporter/blindspot-exporter/internal/finding"
	"github.com/blindspotexporter/blindspot-exporter/internal/text"
)

const (
	// leaseTimeout is how long the controller manager and scheduler wait for one renewal.
	leaseTimeout = 5 * time.Second
	// writeDeadline is how long the API server gives a write, admission included.
	writeDeadline = 34 * time.Second
)

// endangersLeases reports whether the hook, while it hangs, makes the control plane lose its leases.
func (o *observation) endangersLeases() bool {
	system, known := o.cluster.namespaces[metav1.NamespaceSystem]
	return known && o.hook.Timeout >= leaseTimeout && matches(o.hook, renewLease(system)) && !o.hook.Admission.Conditional
}

// checkBudget reports hooks that each fail open, but together hang for longer than
// creating a pod may take. The error that controllers then get names none of them.
func checkBudget(hanging []facts.Hook, namespaces map[string]facts.Namespace) []finding.Finding {
	if len(hanging) < 2 {
		return nil
	}
	for _, name := range slices.Sorted(maps.Keys(namespaces)) {
		var inSeries, inParallel time.Duration
		var hooks []string
		for _, hook := range hanging {
			if !matches(hook, createPod(namespaces[name], nil)) || hook.Admission.Conditional {
				continue
			}
			hooks = append(hooks, fmt.Sprintf("%s (%s)", hook.Item, hook.Timeout))
			if hook.Kind == facts.Mutating {
				inSeries += hook.Timeout
			} else {
				inParallel = max(inParallel, hook.Timeout)
			}
		}
		if total := inSeries + inParallel; total >= writeDeadline {
			return []finding.Finding{{
				Reason: finding.WebhookSlow, Cause: "timeout_budget_exceeded", Severity: finding.Critical,
				Object: finding.Object{Kind: "APIServer", Name: "kube-apiserver", Item: "pods"},
				Evidence: fmt.Sprintf("Hooks that fail open hang for %s in all, and a write may take %s, so pods cannot be created, in namespace %s for one: %s.",
					total, writeDeadline, name, text.List(hooks)),
				Fix: "Mend these hooks, which have findings of their own. Until then, lower their timeoutSeconds: mutating hooks wait one after another.",
			}}
		}
	}
	return nil
}
