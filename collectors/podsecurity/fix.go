package podsecurity

import (
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/pod-security-admission/api"

	"github.com/blindspotexporter/blindspot-exporter/internal/text"
)

// anyUser is the number that images without a user of their own are commonly run as.
const anyUser = "65532"

// complianceFix turns the failed checks into a patch, and offers the strictest level that admits the pod as it is.
func complianceFix(u *unit, namespace string, level api.Level, v violation) string {
	var p patch
	var removals, steps []string
	for _, check := range failedChecks(v.detail) {
		if setting := check.setting(); setting != "" {
			p.set(u, check, setting)
		} else if added := quotedAfter(addedPattern, check.particulars); added != nil {
			removals = append(removals, strings.Join(added, ", ")+" in capabilities.add")
		} else {
			removals = append(removals, check.reason)
		}
	}
	if removals != nil {
		steps = append(steps, "Remove from the pod: "+strings.Join(removals, "; ")+".")
	}
	if len(p.lines()) > 0 {
		lead := "Tighten its securityContext."
		if strings.Contains(v.detail, "runAsNonRoot != true") {
			lead += " The image must run as a non-root user, given by number, or the kubelet will refuse to start it."
		}
		steps = append(steps, lead+u.apply(p))
	}
	relaxed := fmt.Sprintf("If it needs what it has, enforce %s, and keep %s in warn/audit mode:", v.admittedBy, level)
	return strings.Join(append(steps, relaxed+relax(namespace, v.admittedBy, level)), "\n")
}

// setting returns what passes the check in a securityContext, or "" if something must be removed instead.
func (c failedCheck) setting() string {
	if c.reason == "unrestricted capabilities" && strings.Contains(c.particulars, "must not include") {
		return "capabilities: {drop: [ALL], add: []}" // a patch keeps the list that it does not name
	}
	return map[string]string{
		"privileged":                        "privileged: false",
		"allowPrivilegeEscalation != false": "allowPrivilegeEscalation: false",
		"unrestricted capabilities":         "capabilities: {drop: [ALL]}",
		"runAsNonRoot != true":              "runAsNonRoot: true",
		"runAsUser=0":                       "runAsUser: " + anyUser,
		"seccompProfile":                    "seccompProfile: {type: RuntimeDefault}",
	}[c.reason]
}

// set puts a setting on the pod and containers that a check names. Injected containers are not the template's to change.
func (p *patch) set(u *unit, check failedCheck, setting string) {
	var spec corev1.PodSpec
	if u.workload != nil {
		spec = u.workload.Template.Decode().Spec
	}
	if strings.HasPrefix(check.particulars, "pod must") || strings.HasPrefix(check.particulars, "pod and") {
		p.securityContext = append(p.securityContext, setting)
	}
	for _, name := range quotedAfter(containersPattern, check.particulars) {
		init := hasContainer(spec.InitContainers, name)
		if u.workload != nil && !init && !hasContainer(spec.Containers, name) {
			continue
		}
		i := slices.IndexFunc(p.containers, func(c containerPatch) bool { return c.name == name })
		if i < 0 {
			i, p.containers = len(p.containers), append(p.containers, containerPatch{name: name, init: init})
		}
		p.containers[i].securityContext = append(p.containers[i].securityContext, setting)
	}
}

// relax returns the command that enforces a lower level, and keeps the old one in warn and audit mode.
func relax(namespace string, to, from api.Level) string {
	return text.Command("kubectl", "label", "--overwrite", "namespace", namespace,
		api.EnforceLevelLabel+"="+string(to), api.WarnLevelLabel+"="+string(from), api.AuditLevelLabel+"="+string(from))
}

func injectedNote(names []string) (evidence, fix string) {
	return " Container " + text.List(names) + " is not in the template: a mutating webhook injects it.",
		"Change the injector's settings, or switch injection off for this workload. For a mesh, its CNI plugin replaces the privileged init container.\n"
}
