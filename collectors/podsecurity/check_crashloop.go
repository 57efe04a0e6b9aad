package podsecurity

import (
	"fmt"

	"k8s.io/pod-security-admission/api"

	"github.com/blindspotexporter/blindspot-exporter/internal/finding"
	"github.com/blindspotexporter/blindspot-exporter/internal/source/kube"
	"github.com/blindspotexporter/blindspot-exporter/internal/text"
)

// crash is a confined container of a workload that keeps exiting. One pod stands for all.
type crash struct {
	workload    kube.Ref
	pod         *kube.Pod
	pods        int
	trouble     kube.Trouble
	confinement confinement
	enforced    api.LevelVersion

	clues []clue
	// silent is true if no last words are known at all.
	silent bool
}

func confinedCrashes(o *observation) (crashes []*crash) {
	byContainer := map[finding.Object]*crash{}
	for _, pod := range o.pods {
		for _, trouble := range pod.Troubled {
			if !trouble.Crashed || trouble.ExitReason == "OOMKilled" {
				continue
			}
			workload := o.owners.Top(pod.Owner)
			if known := byContainer[workload.Object(trouble.Container)]; known != nil {
				known.pods++
			} else if confinement := confinementOf(&pod.Template.Decode().Spec, trouble.Container); confinement.confined() {
				c := &crash{workload: workload, pod: pod, pods: 1, trouble: trouble, confinement: confinement, enforced: o.enforced[pod.Namespace]}
				byContainer[workload.Object(trouble.Container)], crashes = c, append(crashes, c)
			}
		}
	}
	return crashes
}

// diagnosis joins a clue with the setting that explains it.
type diagnosis struct{ cause, evidence, fix string }

// checkCrashes reports a crash only if its last words and its settings agree.
func checkCrashes(crashes []*crash) (findings []finding.Finding) {
	for _, c := range crashes {
		d := c.needsRoot()
		if d.cause == "" {
			continue
		}
		findings = append(findings, finding.Finding{
			Reason: finding.PodSecurityCrashLoop, Cause: d.cause, Severity: finding.Critical, Object: c.workload.Object(c.trouble.Container),
			Evidence: fmt.Sprintf("Container %s crash-loops in %s (%s: %s). %s", c.trouble.Container, text.Count(c.pods, "pod"),
				c.pod.Name, text.Count(int(c.trouble.Restarts), "restart"), d.evidence),
			Fix: d.fix,
		})
	}
	return findings
}

// subjects returns what the clues of one failure are about, if keep accepts it.
func (c *crash) subjects(f failure, keep func(subject string) bool) (subjects []string) {
	for _, clue := range c.clues {
		if clue.failure == f && keep(clue.subject) {
			subjects = append(subjects, clue.subject)
		}
	}
	return subjects
}

func (c *crash) inImage(path string) bool { return c.confinement.mountOf(path) == nil }

func (c *crash) needsRoot() diagnosis {
	paths := c.subjects(denied, c.inImage)
	if len(paths) == 0 || c.confinement.nonRoot == "" {
		return diagnosis{}
	}
	d := diagnosis{
		cause:    "needs_root",
		evidence: fmt.Sprintf("It runs with %s, and gets %q on %s in its image.", c.confinement.nonRoot, denied, text.List(paths)),
		fix:      "Use a non-root image whose user owns these paths, or mount an emptyDir on them.",
	}
	if c.enforced.Level == api.LevelRestricted {
		d.evidence += fmt.Sprintf(" Namespace %s enforces Pod Security %q, which forbids root.", c.pod.Namespace, c.enforced)
		d.fix += fmt.Sprintf(" If it must run as root, put restricted in warn/audit mode, then remove %s:", c.confinement.nonRoot) + relax(c.pod.Namespace, api.LevelBaseline, api.LevelRestricted)
	}
	return d
}

// relax returns the command that enforces a lower level, and keeps the old one in warn and audit mode.
func relax(namespace string, to, from api.Level) string {
	return text.Command("kubectl", "label", "--overwrite", "namespace", namespace,
		api.EnforceLevelLabel+"="+string(to), api.WarnLevelLabel+"="+string(from), api.AuditLevelLabel+"="+string(from))
}
