package podsecurity

import (
	"cmp"
	"fmt"
	"path"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/pod-security-admission/api"

	"github.com/blindspotexporter/blindspot-exporter/internal/finding"
	"github.com/blindspotexporter/blindspot-exporter/internal/source/kube"
	"github.com/blindspotexporter/blindspot-exporter/internal/text"
)

// crash is a container of a workload that does not run. One pod stands for all.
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

func troubled(o *observation, keep func(kube.Trouble) bool) (crashes []*crash) {
	byContainer := map[finding.Object]*crash{}
	for _, u := range o.units {
		for _, pod := range u.pods {
			for _, trouble := range pod.Troubled {
				key := u.Object(trouble.Container)
				if keep(trouble) && byContainer[key] == nil {
					byContainer[key] = &crash{workload: u.Ref, pod: pod, trouble: trouble, enforced: o.namespaces[pod.Namespace].enforced}
					crashes = append(crashes, byContainer[key])
				}
				if keep(trouble) {
					byContainer[key].pods++
				}
			}
		}
	}
	return crashes
}

func confinedCrashes(o *observation) []*crash {
	crashes := troubled(o, func(t kube.Trouble) bool { return t.Crashed && t.ExitReason != "OOMKilled" })
	for _, c := range crashes {
		c.confinement = confinementOf(&c.pod.Template.Decode().Spec, c.trouble.Container)
	}
	return slices.DeleteFunc(crashes, func(c *crash) bool { return !c.confinement.confined() })
}

// diagnosis joins a clue with the setting that explains it.
type diagnosis struct{ cause, evidence, fix string }

// checkCrashes reports a crash only if its last words and its settings agree. With no words, it is a suspicion.
func checkCrashes(crashes []*crash) (findings []finding.Finding) {
	for _, c := range crashes {
		d, severity := cmp.Or(c.readOnly(), c.lowPort(), c.lacksCapability(), c.needsRoot(), c.volumeNotWritable()), finding.Critical
		if d.cause == "" && c.silent {
			d, severity = diagnosis{"suspected", "It is confined, and no last words are known to show whether that is why.",
				"Read its log:" + text.Command("kubectl", "logs", "--previous", "-n", c.pod.Namespace, c.pod.Name, "-c", c.trouble.Container)}, finding.Info
		}
		if d.cause != "" {
			findings = append(findings, finding.Finding{
				Reason: finding.PodSecurityCrashLoop, Cause: d.cause, Severity: severity, Object: c.workload.Object(c.trouble.Container), Fix: d.fix,
				Evidence: fmt.Sprintf("Container %s crash-loops in %s (%s: %s). %s", c.trouble.Container, text.Count(c.pods, "pod"),
					c.pod.Name, text.Count(int(c.trouble.Restarts), "restart"), d.evidence),
			})
		}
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

func (c *crash) inImage(path string) bool  { return c.confinement.mountOf(path) == nil }
func (c *crash) inVolume(path string) bool { return !c.inImage(path) }

func (c *crash) readOnly() diagnosis {
	if paths := c.subjects(readOnlyFS, c.inImage); len(paths) > 0 && c.confinement.readOnlyRoot {
		return diagnosis{"readonly_rootfs", fmt.Sprintf("It runs with readOnlyRootFilesystem: true, and tries to write %s, where it has no volume.", cmp.Or(text.List(paths), "a file")),
			"Mount a writable volume on the folder that it writes to:" + scratchVolume(paths[0])}
	}
	for _, path := range c.subjects(readOnlyFS, c.inVolume) {
		if m := c.confinement.mountOf(path); m.ReadOnly || m.source.ConfigMap != nil || m.source.Secret != nil || m.source.Projected != nil {
			return diagnosis{"readonly_volume", fmt.Sprintf("It tries to write %s, in the read-only volume %s.", path, m.Name),
				"Have it write elsewhere, or copy the volume's files to an emptyDir in an init container."}
		}
	}
	return diagnosis{}
}

func scratchVolume(file string) string {
	folder := path.Dir(file)
	if folder == "/" || folder == "." {
		folder = cmp.Or(file, "/tmp")
	}
	return fmt.Sprintf("\n  volumeMounts: [{name: scratch, mountPath: %q}]  # in the container\n  volumes: [{name: scratch, emptyDir: {}}]  # in the pod", folder)
}

func (c *crash) lowPort() diagnosis {
	ports := c.subjects(bindDenied, func(port string) bool {
		n, err := strconv.Atoi(port)
		return err == nil && n < 1024
	})
	if len(ports) == 0 || c.confinement.nonRoot == "" && !c.confinement.lacks("NET_BIND_SERVICE") {
		return diagnosis{}
	}
	return diagnosis{"privileged_port", fmt.Sprintf("It runs with %s, and may not bind port %s. Adding NET_BIND_SERVICE does nothing for a non-root process unless its binary has that file capability.",
		cmp.Or(c.confinement.nonRoot, "NET_BIND_SERVICE dropped"), ports[0]),
		"Listen on a port above 1023, or set this on the pod, which restricted allows:\n  securityContext:\n    sysctls: [{name: net.ipv4.ip_unprivileged_port_start, value: \"0\"}]"}
}

func (c *crash) lacksCapability() diagnosis {
	capabilities := c.subjects(notPermitted, func(capability string) bool { return c.confinement.lacks(corev1.Capability(capability)) })
	if len(capabilities) == 0 {
		return diagnosis{}
	}
	d := diagnosis{"capability_dropped", fmt.Sprintf("It drops %s, and gets %q for what takes that capability.", text.List(capabilities), notPermitted),
		"Add it back:\n  securityContext:\n    capabilities: {drop: [ALL], add: [" + strings.Join(capabilities, ", ") + "]}"}
	switch {
	case capabilities[0] == fileCapability:
		d.evidence = "The kernel refuses to execute its binary, which it does when the binary has a file capability that the container drops: usually NET_BIND_SERVICE."
	case c.confinement.nonRoot != "" || c.enforced.Level == api.LevelRestricted:
		d.fix += "\nThat helps only root, and restricted does not allow it. Otherwise use a build of the image that does not change users or owners."
	}
	return d
}

func (c *crash) needsRoot() diagnosis {
	paths := c.subjects(denied, c.inImage)
	if len(paths) == 0 || c.confinement.nonRoot == "" {
		return diagnosis{}
	}
	d := diagnosis{"needs_root", fmt.Sprintf("It runs with %s, and gets %q on %s in its image.", c.confinement.nonRoot, denied, text.List(paths)),
		"Use a non-root image whose user owns these paths, or mount an emptyDir on them."}
	if c.enforced.Level == api.LevelRestricted {
		d.evidence += fmt.Sprintf(" Namespace %s enforces Pod Security %q, which forbids root.", c.pod.Namespace, c.enforced)
		d.fix += fmt.Sprintf(" If it must run as root, put restricted in warn/audit mode, then remove %s:", c.confinement.nonRoot) + relax(c.pod.Namespace, api.LevelBaseline, api.LevelRestricted)
	}
	return d
}

func (c *crash) volumeNotWritable() diagnosis {
	paths := c.subjects(denied, c.inVolume)
	if len(paths) == 0 || c.confinement.nonRoot == "" {
		return diagnosis{}
	}
	m := c.confinement.mountOf(paths[0])
	d := diagnosis{"volume_permissions", fmt.Sprintf("It runs with %s, and gets %q on %s, in volume %s.", c.confinement.nonRoot, denied, text.List(paths), m.Name),
		"Have the kubelet hand the volume to a group of the pod:\n  securityContext:\n    fsGroup: 65532"}
	if c.confinement.fsGroup || m.source.HostPath != nil || m.source.NFS != nil {
		d.fix = "fsGroup does not reach this volume. Change the owner or mode of its files, or run as the user that owns them."
	}
	return d
}
