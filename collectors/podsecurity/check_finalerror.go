package podsecurity

import (
	"fmt"
	"strings"

	"k8s.io/pod-security-admission/api"

	"github.com/blindspotexporter/blindspot-exporter/internal/finding"
	"github.com/blindspotexporter/blindspot-exporter/internal/text"
)

// checkUnknownUser finds a program that looks up a user or group which the pod sets, and the image lacks.
func checkUnknownUser(c *crash) finding.Verdict {
	user, group := c.confinement.nonRoot, c.confinement.group
	switch {
	case (c.final.topic == noUserEntry || c.final.topic == noUserName) && user != "":
		fix := finding.Say("Set runAsUser to a user that the image has, or add this one to its /etc/passwd, in the image or by mounting that file.")
		if c.final.topic == noUserName {
			fix = fix.Otherwise("If it only wants a name, as Python's getpass and Go's os/user do, set USER. Go also needs HOME.").
				Then(c.change(patch{containers: []containerPatch{{env: []string{"{name: USER, value: app}"}}}}))
		}
		return c.because(finding.CauseUnknownUser,
			fmt.Sprintf("It runs with %s, and ends because that uid has no entry in the image's /etc/passwd.", user), fix)
	case c.final.topic == noGroupEntry && group != "":
		return c.because(finding.CauseUnknownGroup, fmt.Sprintf("It runs with %s, and ends because a gid has no entry in the image's /etc/group.", group),
			finding.Say("Use a group that the image has, or add this one to its /etc/group, in the image or by mounting that file."))
	}
	return finding.Verdict{}
}

// checkOwner finds a program that insists on owning its files, or on their mode.
func checkOwner(c *crash) finding.Verdict {
	if c.final.topic != wrongOwner || c.confinement.nonRoot == "" || c.final.path == "" {
		return finding.Verdict{}
	}
	where, fix := "in its image", asImageUser()
	if m := c.confinement.mountOf(c.final.path); m != nil {
		where = "in volume " + m.Name
		fix = finding.Say("If the volume is new, have the program make a folder of its own inside it, as PGDATA does for PostgreSQL. " +
			"fsGroup changes no owner.").
			Otherwise("If it holds data, run as the user that owns the files, or correct their owner and mode once. " +
				"fsGroup makes them writable by the group at each start, unless fsGroupChangePolicy is OnRootMismatch.")
	}
	return c.because(finding.CauseFileOwnership,
		fmt.Sprintf("It runs with %s, and does not accept the owner or mode of %s, %s.", c.confinement.nonRoot, c.final.path, where), fix)
}

// checkWantsRoot finds a program that tests its own uid.
func checkWantsRoot(c *crash) finding.Verdict {
	if c.final.topic != wantsRoot || c.confinement.nonRoot == "" {
		return finding.Verdict{}
	}
	explanation := fmt.Sprintf("It runs with %s, and ends by saying that it must be root.", c.confinement.nonRoot)
	fix := finding.Say("Use a non-root build of the image, or take that step out of its entrypoint.")
	if _, added := c.adding(nil); levelFor(added) == api.LevelPrivileged {
		explanation += fmt.Sprintf(" It adds %s, which does nothing for a user other than root.", text.List(added))
		fix = finding.Say("If it need not do what takes those capabilities, remove them and that step.")
	}
	return c.because(finding.CauseNeedsRoot, explanation, fix.Then(c.asRoot("If it must run as root", nil)))
}

// checkFinalError takes any other final error that confinement may cause. It names no setting, so it loosens none.
func checkFinalError(c *crash) finding.Verdict {
	if c.final.topic == 0 {
		return finding.Verdict{}
	}
	what := c.final.summary
	if c.final.path != "" {
		what += ", for " + c.final.path
		if m := c.confinement.mountOf(c.final.path); m != nil {
			what += " in volume " + m.Name
		}
	}
	v := c.because(finding.CauseUnexplained,
		fmt.Sprintf("Its final error says %s. It runs with %s, but the error does not show which of its settings, if any, is the cause.",
			what, strings.Join(c.confinement.settings(), ", ")),
		c.readTheLog().Say("Compare the file or call that it names with the container's user, mounts and capabilities. A relative path is in its working directory."))
	v.Severity = finding.Warning
	return v
}
