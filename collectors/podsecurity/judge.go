package podsecurity

import (
	"cmp"
	"slices"

	"github.com/blindspotexporter/blindspot-exporter/internal/facts"
	"github.com/blindspotexporter/blindspot-exporter/internal/finding"
)

func judge(o observation) []finding.Finding {
	findings := slices.Concat(judgeRejections(o), judgeNextPods(o), judgeRefusedPods(o), judgeRefusedContainers(o), judgeRootImages(o), judgeCrashes(o))
	for i := range findings {
		findings[i].Related = []finding.Object{{Kind: "Namespace", Name: findings[i].Namespace}}
	}
	return findings
}

func judgeRejections(o observation) (findings []finding.Finding) {
	for ref, r := range o.rejections {
		u := cmp.Or(o.byRef[ref], &unit{Ref: ref})
		f := checkRejected(o, u, r).On(ref.Object(""), u.sources()...)
		samePod := finding.About("rejected pod", r.namespace, cmp.Or(r.pod, ref.Name))
		f.Explains = []finding.Topic{rejectedTopic(ref)}
		switch {
		case r.creator.Name != "":
			f.Explains = append(f.Explains, samePod)
		case r.heard && u.workload == nil: // the Event adds the object that the creator acts for
			f.ExplainedBy = []finding.Topic{samePod}
		}
		findings = append(findings, f)
	}
	return findings
}

func rejectedTopic(ref facts.Ref) finding.Topic {
	return finding.About("rejected", ref.Kind, ref.Namespace, ref.Name)
}

func judgeNextPods(o observation) (findings []finding.Finding) {
	for _, u := range o.units {
		if v := checkWillReject(o, u); v.Found() {
			f := v.On(u.Object(""), append(u.sources(), finding.InCluster("namespaces", ""))...)
			f.ExplainedBy = []finding.Topic{rejectedTopic(u.Ref)}
			findings = append(findings, f)
		}
	}
	return findings
}

func judgeRefusedPods(o observation) (findings []finding.Finding) {
	for ref, r := range o.refusedPods {
		u := cmp.Or(o.byRef[ref], &unit{Ref: ref})
		findings = append(findings, checkRefusedPod(u, r).On(ref.Object(""), u.sources()...))
	}
	return findings
}

func judgeRefusedContainers(o observation) (findings []finding.Finding) {
	for _, c := range troubled(o, func(t facts.Trouble) bool { return refusedByRuntime(t, o.now).cause != "" }) {
		v := checkRefusedContainer(c, refusedByRuntime(c.trouble, o.now))
		findings = append(findings, v.On(c.object(), c.unit.sources()...))
	}
	return findings
}

func judgeRootImages(o observation) (findings []finding.Finding) {
	for _, c := range troubled(o, refusedAsRoot) {
		findings = append(findings, checkRootImage(c).On(c.object(), c.unit.sources()...))
	}
	return findings
}

func judgeCrashes(o observation) (findings []finding.Finding) {
	for _, c := range confinedCrashes(o) {
		sources := c.unit.sources()
		if log, read := o.logs.Value[c.key()]; read && c.needsLog() {
			c.clues, c.final, c.silent = log.clues, log.final, c.silent && log.empty
			sources = append(sources, c.logSource())
		}
		if v := checkCrash(c); v.Found() {
			findings = append(findings, v.On(c.object(), sources...))
		}
	}
	return findings
}

// gone reports whether a finding's namespace or workload is seen to be deleted.
func gone(o observation, f finding.Finding) bool {
	_, namespaceExists := o.levels[f.Namespace]
	workload := o.owners[facts.Ref{Kind: f.Kind, Namespace: f.Namespace, Name: f.Name}]
	return o.namespaces.Fresh() && !namespaceExists || o.workloads.Fresh() && isWorkloadKind(f.Kind) && workload == nil
}
