package podsecurity

import (
	"fmt"
	"path"
	"slices"

	"k8s.io/pod-security-admission/api"

	"github.com/blindspotexporter/blindspot-exporter/internal/finding"
	"github.com/blindspotexporter/blindspot-exporter/internal/text"
)

// checkMountConflict finds a mount point that the runtime cannot make, since it lies in a read-only volume.
func checkMountConflict(c *crash) finding.Verdict {
	for _, target := range c.subjects(cannotMount, nil) {
		outer := c.confinement.mountOf(path.Dir(target))
		if outer == nil || !outer.readOnly() {
			continue
		}
		hidden := "another mount, at " + target
		fix := finding.Say("Mount volume %s on a folder of its own, such as %s.", outer.Name, path.Join(outer.MountPath, outer.Name))
		if within(target, "/run/secrets/kubernetes.io") {
			hidden = "the service account token's"
			fix = fix.Otherwise("If the pod needs no token, set automountServiceAccountToken: false instead.")
		}
		return c.because(finding.CauseMountConflict,
			fmt.Sprintf("The read-only volume %s is mounted on %s, which hides %s.", outer.Name, outer.MountPath, hidden), fix)
	}
	return finding.Verdict{}
}

// checkStart finds a user that may not enter the working directory, or run the entrypoint.
func checkStart(c *crash) finding.Verdict {
	user, asOwner := c.confinement.nonRoot, asImageUser()
	if folders := c.subjects(cannotEnter, nil); folders != nil && user != "" {
		return c.because(finding.CauseNeedsRoot, fmt.Sprintf("It runs with %s, and may not enter its working directory %s.", user, folders[0]),
			asOwner.Otherwise("Or start it in another folder, if it needs nothing in that one.").
				Then(c.change(patch{containers: []containerPatch{{workingDir: "/"}}})))
	}
	if programs := c.subjects(cannotExecute, nil); programs != nil && user != "" {
		return c.because(finding.CauseNeedsRoot, fmt.Sprintf("It runs with %s, and may not execute %s.", user, programs[0]),
			asOwner.Otherwise("Or rebuild the image so that every user may execute that file."))
	}
	return finding.Verdict{}
}

// checkReadOnlyRoot finds a write outside every volume, under readOnlyRootFilesystem.
func checkReadOnlyRoot(c *crash) finding.Verdict {
	paths := c.subjects(readOnlyFS, c.inImage)
	if paths == nil || !c.confinement.readOnlyRoot {
		return finding.Verdict{}
	}
	what := "fails to write a file. Its error gives no full path, so the folder is not known."
	fix := finding.Say("Look up its data folder in its arguments, configuration or working directory, and mount a writable volume there.")
	if paths = slices.DeleteFunc(paths, func(path string) bool { return path == "" }); len(paths) > 0 {
		what = "tries to write " + text.List(paths) + ", where it has no volume."
		if fix = c.emptyDirs(paths); fix == nil {
			fix = finding.Say("Have it write under /tmp, with an emptyDir there. A volume on the present folder would hide the image's own files.")
		}
	}
	return c.because(finding.CauseReadOnlyRootFS, "It runs with readOnlyRootFilesystem: true, and "+what,
		fix.Otherwise("If it cannot do without, let it write to its image, which every Pod Security level allows.").
			Then(c.secure("readOnlyRootFilesystem: false")))
}

// checkReadOnlyVolume finds a write to a ConfigMap, a Secret or a read-only mount.
func checkReadOnlyVolume(c *crash) finding.Verdict {
	for _, path := range c.subjects(readOnlyFS, c.inVolume) {
		if m := c.confinement.mountOf(path); m.readOnly() {
			return c.because(finding.CauseReadOnlyVolume, fmt.Sprintf("It tries to write %s, in the read-only volume %s.", path, m.Name),
				finding.Say("Have it write elsewhere, or copy the volume's files to an emptyDir in an init container."))
		}
	}
	return finding.Verdict{}
}

// checkImageFiles finds a user other than root that is refused the image's own files.
func checkImageFiles(c *crash) finding.Verdict {
	paths := c.subjects(denied, c.inImage)
	if paths == nil || c.confinement.nonRoot == "" {
		return finding.Verdict{}
	}
	explanation := fmt.Sprintf("It runs with %s, and gets %q on %s in its image.", c.confinement.nonRoot, denied, text.List(paths))
	if c.namespace.enforced.Level == api.LevelRestricted {
		explanation += fmt.Sprintf(" Namespace %s enforces Pod Security %q, which forbids root.", c.pod.Namespace, c.namespace.enforced)
	}
	fix := finding.Say("Use a non-root image whose user owns these paths.")
	if c.confinement.setsUser {
		fix = asImageUser().Otherwise("If it has none, use a non-root build of the image.")
	}
	if mount := c.emptyDirs(paths); mount != nil {
		fix = fix.Otherwise("Or give it a place to write.").Then(mount)
	}
	return c.because(finding.CauseNeedsRoot, explanation, fix.Then(c.asRoot("If it must run as root", nil)))
}

// checkVolumeFiles finds a user other than root that is refused the files of a volume.
func checkVolumeFiles(c *crash) finding.Verdict {
	paths := c.subjects(denied, c.inVolume)
	if paths == nil || c.confinement.nonRoot == "" {
		return finding.Verdict{}
	}
	m := c.confinement.mountOf(paths[0])
	fix := finding.Say("Have the kubelet hand the volume to a group of the pod. That changes the group and mode of all its files, also for other pods that mount it.").
		Then(c.change(patch{securityContext: []string{"fsGroup: " + anyUser}}))
	switch {
	case m.source.HostPath != nil:
		fix = finding.Say("fsGroup does not reach a node's files. If it only keeps its own there, give it a folder of its own on another volume.").
			Otherwise("If it needs the node's files, run as their owner or in their group. Changing their owner would affect the node.")
	case c.confinement.fsGroup || m.source.NFS != nil:
		fix = finding.Say("fsGroup does not reach this volume. Run as the user that owns its files, or else change their owner or mode.")
	}
	return c.because(finding.CauseVolumePermissions,
		fmt.Sprintf("It runs with %s, and gets %q on %s, in volume %s.", c.confinement.nonRoot, denied, text.List(paths), m.Name), fix)
}
