package podsecurity

import (
	"slices"
	"time"

	"k8s.io/pod-security-admission/api"

	"github.com/blindspotexporter/blindspot-exporter/internal/facts"
)

// observation is the cluster as the checks see it.
type observation struct {
	config     Config
	namespaces map[string]namespace
	owners     facts.Owners
	// units are in a stable order, and the maps index them.
	units       []*unit
	byNamespace map[string][]*unit
	byRef       map[facts.Ref]*unit
	evaluate    func(facts.Template, api.LevelVersion) *violation
}

type namespace struct {
	facts.Namespace
	enforced api.LevelVersion
	labelled bool
}

// unit is what a person would edit: a top-level workload, another kind of owner, or a bare pod.
type unit struct {
	facts.Ref
	// workload is nil for owners whose template cannot be read.
	workload *facts.Workload
	// makers are the workloads that create its pods: itself, or its ReplicaSets or Jobs.
	makers []*facts.Workload
	pods   []*facts.Pod
	// failed are its Jobs' pods that failed, with no success since.
	failed []*facts.Pod
}

func observe(config Config, defaults api.LevelVersion, namespaces []facts.Namespace, workloads []*facts.Workload, pods []*facts.Pod, evaluate func(facts.Template, api.LevelVersion) *violation) *observation {
	o := &observation{config: config, namespaces: map[string]namespace{}, owners: facts.NewOwners(workloads), evaluate: evaluate}
	o.byRef, o.byNamespace = map[facts.Ref]*unit{}, map[string][]*unit{}
	for _, n := range namespaces {
		effective, _ := api.PolicyToEvaluate(n.Labels, api.Policy{Enforce: defaults}) // a bad label means restricted, here as there
		if slices.Contains(config.ExemptNamespaces, n.Name) {
			effective.Enforce.Level = api.LevelPrivileged
		}
		_, labelled := n.Labels[api.EnforceLevelLabel]
		o.namespaces[n.Name] = namespace{n, effective.Enforce, labelled}
	}
	unitOf := func(ref facts.Ref) *unit {
		top := o.owners.Top(ref)
		if o.byRef[top] == nil {
			o.byRef[top] = &unit{Ref: top, workload: o.owners[top]}
			o.units = append(o.units, o.byRef[top])
			o.byNamespace[top.Namespace] = append(o.byNamespace[top.Namespace], o.byRef[top])
		}
		return o.byRef[top]
	}
	for _, w := range workloads {
		u := unitOf(w.Ref)
		// A rollout keeps the old ReplicaSet until the new pods are ready, but it is no longer what matters.
		outgoing := w.Kind == "ReplicaSet" && u.workload != nil && u.workload.Template != w.Template
		if w.Kind != "Deployment" && w.Kind != "CronJob" && !outgoing {
			u.makers = append(u.makers, w)
		}
	}
	for _, pod := range pods {
		u := unitOf(pod.Owner)
		u.pods = append(u.pods, pod)
	}
	return o
}

// addFailed adds the failed pods of Jobs that have not been put right since.
func (o *observation) addFailed(pods []*facts.Pod, now time.Time) {
	// A CronJob fails again by itself. A Job that nobody has run again for so long is no longer wanted.
	const forgotten = 24 * time.Hour
	for _, pod := range pods {
		job := o.owners[pod.Owner]
		if job == nil { // it has completed since
			continue
		}
		u := o.byRef[o.owners.Top(pod.Owner)]
		current := now.Sub(pod.Created) < forgotten || !job.Idle
		if cron := u.workload; cron != nil && cron != job {
			current = !cron.Idle && cron.Template == job.Template && pod.Created.After(cron.LastSuccess)
		}
		if current {
			u.failed = append(u.failed, pod)
		}
	}
}

// violates returns why a level would refuse the template, or nil.
func (o *observation) violates(template facts.Template, level api.LevelVersion) *violation {
	if level.Level == api.LevelPrivileged || level.Level == "" {
		return nil
	}
	v := o.evaluate(template, level)
	if v == nil || v.runtimeClass != "" && slices.Contains(o.config.ExemptRuntimeClasses, v.runtimeClass) {
		return nil
	}
	return v
}

// violatingPod returns the unit's newest pod that a level would refuse, or nil.
func (o *observation) violatingPod(u *unit, level api.LevelVersion) (newest *facts.Pod) {
	for _, pod := range u.pods {
		if o.violates(pod.Template, level) != nil && (newest == nil || pod.Created.After(newest.Created)) {
			newest = pod
		}
	}
	return newest
}
