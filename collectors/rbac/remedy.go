package rbac

import (
	"cmp"
	"slices"
	"strings"

	rbacv1 "k8s.io/api/rbac/v1"

	"github.com/blindspotexporter/blindspot-exporter/internal/facts"
	"github.com/blindspotexporter/blindspot-exporter/internal/finding"
)

// remedy returns the advice, a warning if one is due, and the smallest grant.
func remedy(x explanation, user string, rights []facts.Access) finding.Fix {
	switch {
	case isNode(user):
		const noRole = "A node gets its rights from the Node authorizer. A Role is the wrong fix."
		return finding.Say("%s", cmp.Or(x.advice, noRole))
	case harmless(x.cause) || len(rights) == 0:
		return finding.Say("%s", x.advice)
	}
	fix := finding.Say("If the subject should have this access, apply the smallest rule that allows it.")
	if x.advice != "" {
		fix = finding.Say("%s", x.advice).
			Otherwise("Or, if the subject should have just this access, apply the smallest rule that allows it.")
	}
	if i := slices.IndexFunc(rights, func(a facts.Access) bool { return danger(a) != "" }); i >= 0 {
		fix = fix.Say("Careful: this right is dangerous, since it lets the holder %s, and the refusal may be correct.",
			danger(rights[i]))
	}
	return fix.Pipe(finding.Kubectl("apply", "-f", "-"), grant(user, rights))
}

// danger says what a right would let its holder do, if that is more than it seems.
func danger(a facts.Access) string {
	writes := slices.Contains([]string{"create", "update", "patch"}, a.Verb)
	workloads := []string{"pods", "deployments", "daemonsets", "statefulsets", "replicasets", "jobs", "cronjobs"}
	switch {
	case a.Verb == "*" || a.Resource == "*":
		return "do anything within a wildcard"
	case a.Resource == "secrets", a.Subresource == "token":
		return "obtain credentials"
	case a.Verb == "escalate", a.Verb == "bind", a.Group == rbacv1.GroupName && writes:
		return "grant rights"
	case strings.HasPrefix(a.Verb, "impersonate"):
		return "act as others"
	case slices.Contains([]string{"exec", "attach", "portforward", "proxy", "ephemeralcontainers"}, a.Subresource):
		return "reach into pods or nodes"
	case writes && (strings.HasSuffix(a.Resource, "webhookconfigurations") || a.Subresource == "approval"):
		return "take over admission or certificates"
	case writes && a.Subresource == "" && slices.Contains(workloads, a.Resource):
		return "run pods as any account in the namespace"
	}
	return ""
}
