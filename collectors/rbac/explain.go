package rbac

import (
	"regexp"
	"slices"
	"strings"

	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/component-helpers/auth/rbac/validation"

	"github.com/blindspotexporter/blindspot-exporter/internal/facts"
	"github.com/blindspotexporter/blindspot-exporter/internal/text"
)

// Causes that are counted and never alert.
const (
	probing    = "probing"
	nowAllowed = "now_allowed"
	fallback   = "websocket_fallback"
	unnamed    = "anonymous"
)

const nodeRefused = "node_refused"

func harmless(cause string) bool {
	return slices.Contains([]string{probing, nowAllowed, fallback, unnamed}, cause)
}

// needs returns the rights whose lack caused the refusal. They are not always those of the request itself.
func (d *denial) needs() []facts.Access {
	switch e := d.latest; d.class {
	case escalation:
		return rulesIn(e.Message, e.Namespace)
	case finalizers:
		if e.OwnerKind == "" {
			return nil
		}
		owner, _ := meta.UnsafeGuessKindToResource(schema.FromAPIVersionAndKind(e.OwnerAPIVersion, e.OwnerKind))
		return []facts.Access{{Verb: "update", Group: owner.Group, Resource: owner.Resource, Subresource: "finalizers", Namespace: e.Namespace}}
	case authorization:
		a := d.access
		a.Name = e.Name
		return []facts.Access{a}
	default:
		return []facts.Access{d.access}
	}
}

// rulesIn reads the lines {APIGroups:[""], Resources:["pods"], Verbs:["get" "list"]} of an escalation's refusal.
func rulesIn(message, namespace string) (needs []facts.Access) {
	const most = 200
	field, word := regexp.MustCompile(`(\w+):\[([^\]]*)\]`), regexp.MustCompile(`"([^"]*)"`)
	for line := range strings.Lines(message) {
		rule := map[string][]string{}
		for _, f := range field.FindAllStringSubmatch(line, -1) {
			for _, w := range word.FindAllStringSubmatch(f[2], -1) {
				rule[f[1]] = append(rule[f[1]], w[1])
			}
		}
		for _, r := range validation.BreakdownRule(boundedRule(rule)) {
			a := facts.Access{Verb: r.Verbs[0], Name: strings.Join(r.ResourceNames, ""), Path: strings.Join(r.NonResourceURLs, "")}
			if len(r.Resources) > 0 {
				a.Group, a.Namespace = r.APIGroups[0], namespace
				a.Resource, a.Subresource, _ = strings.Cut(r.Resources[0], "/")
			}
			needs = append(needs, a)
		}
	}
	return needs[:min(len(needs), most)]
}

// boundedRule keeps the product of a rule's lists small.
func boundedRule(fields map[string][]string) rbacv1.PolicyRule {
	first := func(name string, n int) []string { return fields[name][:min(len(fields[name]), n)] }
	return rbacv1.PolicyRule{
		Verbs: first("Verbs", 12), APIGroups: first("APIGroups", 4), Resources: first("Resources", 20),
		ResourceNames: first("ResourceNames", 4), NonResourceURLs: first("NonResourceURLs", 20),
	}
}

// explain says why a request was refused. p is nil if the roles cannot be read.
func (r *refusal) explain(p *policy) explanation {
	e, a := r.latest, r.access
	switch said := e.Reason + e.Message; {
	case r.nowAllowed:
		return explanation{cause: nowAllowed, advice: "Nothing: an access review allows this now."}
	case r.subject == anonymous:
		return explanation{cause: unnamed, advice: "Nothing, unless this is a client of yours that has lost its credentials."}
	case isNode(r.subject) && (strings.Contains(said, "same name as the requesting node") || strings.Contains(said, "only its own") || strings.Contains(said, "can only access")):
		return explanation{cause: "node_identity_mismatch", detail: "The kubelet authenticates as one node and acts as another.",
			advice: "Make its client certificate's name agree with --hostname-override, and do not copy certificates between nodes. A Role is the wrong fix."}
	case isNode(r.subject):
		return explanation{cause: nodeRefused, detail: "The Node authorizer lets a kubelet read only what its own pods use.",
			advice: "See whether the kubelet still runs a pod that the API server has forgotten, or whether another agent uses its credentials. A Role is the wrong fix."}
	case r.class == impersonation:
		return explanation{cause: "impersonation_denied", detail: "It may not impersonate this. Each user-extra key needs a grant of its own."}
	case r.class == escalation:
		return explanation{cause: "escalation_prevented", detail: "It may write roles, but not grant rights that it lacks itself: " + text.List(describeAll(r.needs())) + "."}
	case r.class == finalizers:
		x := explanation{cause: "finalizers_permission", detail: "Setting blockOwnerDeletion takes the right to update the finalizers of the owner, not of this object."}
		if r.needs() == nil {
			x.advice = `Add to its role: {apiGroups: [OWNER_GROUP], resources: [OWNERS/finalizers], verbs: [update]}. Audit at level Request would name the owner.`
		}
		return x
	case a.Verb == "get" && slices.Contains([]string{"exec", "attach", "portforward"}, a.Subresource) && p != nil &&
		p.allows(r.subject, e.Groups, facts.Access{Verb: "create", Resource: a.Resource, Subresource: a.Subresource, Namespace: a.Namespace, Name: e.Name}):
		return explanation{cause: fallback, advice: "Nothing: refused on WebSocket, the client goes on over SPDY, which it may use."}
	}
	need := r.needs()[0]
	x := p.nearMiss(r.subject, e.Groups, need)
	if p == nil {
		return x
	}
	// A missing role or a wrong binding is a certain cause, which no edit of another role outweighs.
	if edit, ok := p.edited(r.subject, e.Groups, need, r.first); ok && x.advice == "" {
		return edit
	}
	if need.Name != "" && x.cause == verbMissing && p.watches(r.subject, e.Groups, need) {
		need.Name = ""
		x.needs = []facts.Access{need}
		x.detail += " The subject watches all of these objects, so the grant names none."
	}
	return x
}

func describeAll(needs []facts.Access) []string {
	words := make([]string, len(needs))
	for i, a := range needs {
		words[i] = describe(a)
	}
	return words
}

// danger says what a right would let its holder do, if that is more than it seems.
func danger(a facts.Access) string {
	writes := slices.Contains([]string{"create", "update", "patch"}, a.Verb)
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
	case writes && a.Subresource == "" && slices.Contains([]string{"pods", "deployments", "daemonsets", "statefulsets", "replicasets", "jobs", "cronjobs"}, a.Resource):
		return "run pods as any account in the namespace"
	}
	return ""
}

// remedy returns the advice, a warning if one is due, and the smallest grant.
func remedy(x explanation, user string, needs []facts.Access) string {
	if harmless(x.cause) || isNode(user) || len(needs) == 0 {
		return x.advice
	}
	fix := "If it should have this access, apply the smallest rule that allows it:"
	if x.advice != "" {
		fix = x.advice + " Or, if it should have just this access, apply the smallest rule that allows it:"
	}
	if i := slices.IndexFunc(needs, func(a facts.Access) bool { return danger(a) != "" }); i >= 0 {
		fix = "Careful: this right is dangerous, since it lets the holder " + danger(needs[i]) + ", and the refusal may be correct. " + fix
	}
	return fix + grant(user, needs)
}
