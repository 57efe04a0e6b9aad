package podsecurity

import (
	"cmp"
	"fmt"
	"path"
	"slices"
	"strconv"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/pod-security-admission/api"

	"github.com/blindspotexporter/blindspot-exporter/internal/finding"
	"github.com/blindspotexporter/blindspot-exporter/internal/text"
)

// diagnosis joins a clue with the setting that explains it.
type diagnosis struct{ cause, evidence, fix string }

// checkCrashes reports a crash only if its error and its settings agree. With no error to read, it is a suspicion.
func checkCrashes(crashes []*crash) (findings []finding.Finding) {
	for _, c := range crashes {
		severity := finding.Critical
		d := cmp.Or(c.mountConflict(), c.cannotStart(), c.readOnly(), c.lowPort(), c.lacksCapability(), c.needsRoot(), c.volumeNotWritable())
		if d.cause == "" && c.silent && !c.trouble.Final {
			severity, d = finding.Info, diagnosis{"suspected", "It is confined, and no log of it is known, so the cause is unknown.",
				"Read its log, with --previous if it has just restarted:" + text.Command("kubectl", "logs", "-n", c.pod.Namespace, c.pod.Name, "-c", c.trouble.Container)}
		}
		if d.cause != "" {
			findings = append(findings, finding.Finding{
				Reason: finding.PodSecurityCrashLoop, Cause: d.cause, Severity: severity, Object: c.unit.Object(c.trouble.Container),
				Evidence: c.symptom() + " " + d.evidence, Fix: d.fix,
			})
		}
	}
	return findings
}

func (c *crash) symptom() string {
	name, pods := c.trouble.Container, text.Count(c.pods, "pod")
	switch {
	case !c.trouble.Crashed:
		return fmt.Sprintf("Container %s cannot be created in %s (%s).", name, pods, c.pod.Name)
	case c.trouble.Final:
		return fmt.Sprintf("Container %s has failed in %s (%s).", name, pods, c.pod.Name)
	}
	return fmt.Sprintf("Container %s crash-loops in %s (%s: %s).", name, pods, c.pod.Name, text.Count(int(c.trouble.Restarts), "restart"))
}

// mountConflict is a mount point that the runtime cannot make, since it lies in a read-only volume.
func (c *crash) mountConflict() diagnosis {
	for _, target := range c.subjects(cannotMount, nil) {
		outer := c.confinement.mountOf(path.Dir(target))
		if outer == nil || !outer.readOnly() {
			continue
		}
		hidden, otherwise := "another mount, at "+target, ""
		if within(target, "/run/secrets/kubernetes.io") {
			hidden, otherwise = "the service account token's", " If the pod needs no token, set automountServiceAccountToken: false instead."
		}
		return diagnosis{"mount_conflict", fmt.Sprintf("The read-only volume %s is mounted on %s, which hides %s.", outer.Name, outer.MountPath, hidden),
			fmt.Sprintf("Mount volume %s on a folder of its own, such as %s.%s", outer.Name, path.Join(outer.MountPath, outer.Name), otherwise)}
	}
	return diagnosis{}
}

// cannotStart is a user that may not enter the working directory, or run the entrypoint.
func (c *crash) cannotStart() diagnosis {
	const asOwner = "Set runAsUser to the user that the image was built for."
	user := c.confinement.nonRoot
	if folders := c.subjects(cannotEnter, nil); folders != nil && user != "" {
		return diagnosis{"needs_root", fmt.Sprintf("It runs with %s, and may not enter its working directory %s.", user, folders[0]),
			asOwner + " Or start it in another folder, if it needs nothing in that one." + c.change(patch{containers: []containerPatch{{workingDir: "/"}}})}
	}
	if programs := c.subjects(cannotExecute, nil); programs != nil && user != "" {
		return diagnosis{"needs_root", fmt.Sprintf("It runs with %s, and may not execute %s.", user, programs[0]),
			asOwner + " Or rebuild the image so that every user may execute that file."}
	}
	return diagnosis{}
}

func (c *crash) readOnly() diagnosis {
	if paths := c.subjects(readOnlyFS, c.inImage); paths != nil && c.confinement.readOnlyRoot {
		return c.readOnlyRoot(slices.DeleteFunc(paths, func(path string) bool { return path == "" }))
	}
	for _, path := range c.subjects(readOnlyFS, c.inVolume) {
		if m := c.confinement.mountOf(path); m.readOnly() {
			return diagnosis{"readonly_volume", fmt.Sprintf("It tries to write %s, in the read-only volume %s.", path, m.Name),
				"Have it write elsewhere, or copy the volume's files to an emptyDir in an init container."}
		}
	}
	return diagnosis{}
}

func (c *crash) readOnlyRoot(paths []string) diagnosis {
	const cause, setting = "readonly_rootfs", "It runs with readOnlyRootFilesystem: true, and "
	unlock := "\nIf it cannot do without, let it write to its image, which every Pod Security level allows." + c.secure("readOnlyRootFilesystem: false")
	if len(paths) == 0 {
		return diagnosis{cause, setting + "fails to write a file. Its error gives no full path, so the folder is not known.",
			"Look up its data folder in its arguments, configuration or working directory, and mount a writable volume there." + unlock}
	}
	return diagnosis{cause, fmt.Sprintf("%stries to write %s, where it has no volume.", setting, text.List(paths)),
		cmp.Or(c.emptyDirs(paths), "Have it write under /tmp, with an emptyDir there. A volume on the present folder would hide the image's own files.") + unlock}
}

func (c *crash) lowPort() diagnosis {
	ports := c.subjects(bindDenied, func(port string) bool {
		n, err := strconv.Atoi(port)
		return err == nil && n < firstHighPort
	})
	if ports == nil && slices.Contains(c.clues, clue{bindDenied, ""}) { // the error names no port, but the container does
		ports = c.confinement.lowPorts
	}
	user := c.confinement.nonRoot
	if ports == nil || user == "" && !c.confinement.lacks(bindCapability) {
		return diagnosis{}
	}
	d := diagnosis{"privileged_port", fmt.Sprintf("It runs with %s, and may not bind port %s.", cmp.Or(user, bindCapability+" dropped"), ports[0]),
		"Listen on a port above 1023. Or let the pod's users bind low ports, which every Pod Security level allows." + c.sysctl("net.ipv4.ip_unprivileged_port_start", "0")}
	if user != "" {
		d.evidence += " Adding NET_BIND_SERVICE does nothing for a non-root process unless its binary has that file capability."
	}
	if c.confinement.hostNetwork { // the kubelet refuses network sysctls there
		d.fix = "Listen on a port above 1023.\nIf it must have this one of the node's ports" + c.runAsRoot([]string{bindCapability})
	}
	return d
}

func (c *crash) lacksCapability() diagnosis {
	const cause = "capability_dropped"
	lacks := func(capability string) bool { return c.confinement.lacks(corev1.Capability(capability)) }
	user := c.confinement.nonRoot
	if slices.Contains(c.subjects(notPermitted, lacks), bindCapability) {
		setting, _ := c.adding([]string{bindCapability})
		return diagnosis{cause, "The kernel refuses to execute its binary, which it does when the binary has a file capability that the container drops: usually NET_BIND_SERVICE.",
			"Add it back, which every Pod Security level allows." + c.secure(setting)}
	}
	needed := c.subjects(notPermitted, func(capability string) bool { return capability != bindCapability && (lacks(capability) || user != "") })
	if c.confinement.root && lacks("DAC_OVERRIDE") && c.subjects(denied, nil) != nil {
		needed = append(needed, "DAC_OVERRIDE")
	}
	if needed == nil {
		return diagnosis{}
	}
	d := diagnosis{cause: cause, evidence: fmt.Sprintf("It drops %s, and is refused what takes that capability.", text.List(needed))}
	if user != "" {
		d.evidence = fmt.Sprintf("It runs with %s, and gets %q for what takes %s. A capability that is added does nothing for a user other than root.", user, notPermitted, text.List(needed))
	}
	if !lacks(needed[0]) {
		d.cause = "needs_root"
	}
	d.fix = c.withoutCapability(needed[0]) + "\nIf it must do this, as root" + c.runAsRoot(c.withCompanions(needed))
	return d
}

// withoutCapability is the fix that loosens nothing.
func (c *crash) withoutCapability(capability string) string {
	if capability == "NET_RAW" && !c.confinement.hostNetwork {
		return "Let it ping without raw sockets, which every Pod Security level allows." + c.sysctl("net.ipv4.ping_group_range", "0 2147483647")
	}
	return "Use a non-root build of the image, or take that step out of its entrypoint. fsGroup gives it its volumes without chown."
}

// withCompanions adds what a root process needs next. One that hands over files goes on to switch to their
// owner, and with only some of these, a server such as nginx stays up with no worker.
func (c *crash) withCompanions(needed []string) []string {
	switchingUser := []string{"CHOWN", "SETGID", "SETUID"}
	if slices.ContainsFunc(needed, func(capability string) bool { return slices.Contains(switchingUser, capability) }) {
		needed = slices.Concat(needed, switchingUser)
	}
	if c.confinement.lowPorts != nil {
		needed = append(slices.Clip(needed), bindCapability)
	}
	return slices.DeleteFunc(slices.Clone(needed), func(capability string) bool { return !c.confinement.lacks(corev1.Capability(capability)) })
}

func (c *crash) needsRoot() diagnosis {
	paths := c.subjects(denied, c.inImage)
	if paths == nil || c.confinement.nonRoot == "" {
		return diagnosis{}
	}
	d := diagnosis{"needs_root", fmt.Sprintf("It runs with %s, and gets %q on %s in its image.", c.confinement.nonRoot, denied, text.List(paths)),
		"Use a non-root image whose user owns these paths."}
	if mount := c.emptyDirs(paths); mount != "" {
		d.fix += " Or give it a place to write. " + mount
	}
	if c.enforced.Level == api.LevelRestricted {
		d.evidence += fmt.Sprintf(" Namespace %s enforces Pod Security %q, which forbids root.", c.pod.Namespace, c.enforced)
	}
	d.fix += "\nIf it must run as root" + c.runAsRoot(nil)
	return d
}

func (c *crash) volumeNotWritable() diagnosis {
	paths := c.subjects(denied, c.inVolume)
	if paths == nil || c.confinement.nonRoot == "" {
		return diagnosis{}
	}
	m := c.confinement.mountOf(paths[0])
	d := diagnosis{"volume_permissions", fmt.Sprintf("It runs with %s, and gets %q on %s, in volume %s.", c.confinement.nonRoot, denied, text.List(paths), m.Name),
		"Have the kubelet hand the volume to a group of the pod." + c.change(patch{securityContext: []string{"fsGroup: " + anyUser}})}
	if c.confinement.fsGroup || m.source.HostPath != nil || m.source.NFS != nil {
		d.fix = "fsGroup does not reach this volume. Change the owner or mode of its files, or run as the user that owns them."
	}
	return d
}
