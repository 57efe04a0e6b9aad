package podsecurity

import (
	"regexp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/pod-security-admission/api"

	"github.com/blindspotexporter/blindspot-exporter/internal/source/kube"
	"github.com/blindspotexporter/blindspot-exporter/internal/text"
)

// complianceFix turns the violated checks into a securityContext to paste, and offers the way round.
func complianceFix(namespace string, level api.Level, detail string) string {
	var settings []string
	rest := checkNames(detail)
	for _, known := range []struct{ check, setting string }{
		{"privileged", "privileged: false"},
		{"allowPrivilegeEscalation != false", "allowPrivilegeEscalation: false"},
		{"unrestricted capabilities", "capabilities: {drop: [ALL]}"},
		{"non-default capabilities", "capabilities: {drop: [ALL]}"},
		{"runAsNonRoot != true", "runAsNonRoot: true"},
		{"runAsUser=0", "runAsUser: 65532"},
		{"seccompProfile", "seccompProfile: {type: RuntimeDefault}"},
	} {
		if strings.Contains(rest, known.check) {
			settings, rest = append(settings, known.setting), strings.ReplaceAll(rest, known.check, "")
		}
	}
	fix := ""
	if len(settings) > 0 {
		fix = "Set this on each container that is named:\n  securityContext:\n    " + strings.Join(slices.Compact(settings), "\n    ") + "\n"
	}
	others := slices.DeleteFunc(strings.Split(rest, ","), func(check string) bool { return strings.TrimSpace(check) == "" })
	lower := api.LevelBaseline
	if len(others) > 0 {
		fix += "Remove from the pod: " + strings.Join(strings.Fields(strings.Join(others, ",")), " ") + ". "
	}
	if level == api.LevelBaseline || len(others) > 0 || strings.Contains(detail, "privileged (") || strings.Contains(detail, "must not include") {
		lower = api.LevelPrivileged
	}
	return strings.ReplaceAll(fix, " ,", ",") + "If it needs what it has, lower the level and keep the old one in warn/audit mode:" + relax(namespace, lower, level)
}

// checkNames drops the particulars, in brackets, from a list of violated checks.
func checkNames(detail string) string {
	depth := 0
	return strings.Map(func(r rune) rune {
		switch {
		case r == '(':
			depth++
		case r == ')':
			depth = max(0, depth-1)
		case depth == 0:
			return r
		}
		return -1
	}, detail)
}

// relax returns the command that enforces a lower level, and keeps the old one in warn and audit mode.
func relax(namespace string, to, from api.Level) string {
	return text.Command("kubectl", "label", "--overwrite", "namespace", namespace,
		api.EnforceLevelLabel+"="+string(to), api.WarnLevelLabel+"="+string(from), api.AuditLevelLabel+"="+string(from))
}

// injected returns the containers that a violation names and the template lacks.
func injected(detail string, template kube.Template) (names []string) {
	spec := template.Decode().Spec
	own := slices.Concat(spec.InitContainers, spec.Containers)
	for _, list := range regexp.MustCompile(`containers? ((?:"[^"]+"(?:, )?)+)`).FindAllStringSubmatch(detail, -1) {
		for name := range strings.SplitSeq(strings.ReplaceAll(list[1], `"`, ""), ", ") {
			if name != "" && !slices.Contains(names, name) && !slices.ContainsFunc(own, func(c corev1.Container) bool { return c.Name == name }) {
				names = append(names, name)
			}
		}
	}
	return names
}

func injectedNote(names []string) (evidence, fix string) {
	return " Container " + text.List(names) + " is not in the template: a mutating webhook injects it.",
		"Change the injector's settings, or switch injection off for this workload. For a mesh, its CNI plugin replaces the privileged init container.\n"
}
