package podsecurity

import (
	"fmt"
	"slices"
	"strings"

	"github.com/blindspotexporter/blindspot-exporter/internal/finding"
)

// patch is a change to a pod's spec. Its strings are YAML: "key: value", or an item of a list.
type patch struct {
	securityContext []string
	volumes         []string
	containers      []containerPatch
}

type containerPatch struct {
	name            string
	init            bool
	securityContext []string
	volumeMounts    []string
	env             []string
	workingDir      string
}

// block returns a key with its indented lines, or nothing if there are none.
func block(key, lead string, lines []string) (nested []string) {
	for _, line := range lines {
		nested = append(nested, lead+line)
	}
	if nested == nil {
		return nil
	}
	return append([]string{key + ":"}, nested...)
}

func (p patch) lines() []string {
	var initContainers, containers []string
	for _, c := range p.containers {
		fields := slices.Concat(block("securityContext", "  ", c.securityContext), block("volumeMounts", "- ", c.volumeMounts),
			block("env", "- ", c.env))
		if c.workingDir != "" {
			fields = append(fields, fmt.Sprintf("workingDir: %q", c.workingDir))
		}
		item := []string{fmt.Sprintf("- name: %q", c.name)}
		for _, field := range fields {
			item = append(item, "  "+field)
		}
		if c.init {
			initContainers = append(initContainers, item...)
		} else {
			containers = append(containers, item...)
		}
	}
	return slices.Concat(block("securityContext", "  ", p.securityContext),
		block("initContainers", "", initContainers), block("containers", "", containers), block("volumes", "- ", p.volumes))
}

// apply returns the command that patches the unit's template. Where that cannot be
// edited, or its controller would undo the edit, it says where the change belongs.
func (u *unit) apply(p patch) finding.Fix {
	lines := p.lines()
	path := []string{"spec", "template", "spec"}
	switch {
	case u.workload != nil && u.workload.Owner != u.Ref:
		owner := u.workload.Owner
		return finding.Say("%s %s owns this %s, and its controller would undo an edit. Configure it to put this in the pod's spec:",
			owner.Kind, owner.Name, u.Kind).Show(lines...)
	case u.Kind == "Job", u.Kind == "Pod":
		return finding.Say("A %s cannot be edited so. Create it again with this in the pod's spec:", u.Kind).Show(lines...)
	case u.workload == nil:
		return finding.Say("Configure %s %s to put this in the pod's spec:", u.Kind, u.Name).Show(lines...)
	case u.Kind == "CronJob":
		path = append([]string{"spec", "jobTemplate"}, path...)
	}
	for _, key := range slices.Backward(path) {
		lines = block(key, "  ", lines)
	}
	command := finding.Kubectl("patch").Arg(strings.ToLower(u.Kind), u.Name).In(u.Namespace).Flag("--patch-file", "/dev/stdin")
	return finding.Fix{}.Pipe(command, lines)
}
