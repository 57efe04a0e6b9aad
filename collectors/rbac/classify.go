package rbac

import (
	"regexp"
	"strings"

	"github.com/blindspotexporter/blindspot-exporter/internal/facts"
)

// class says who refused a request.
type class string

const (
	authorization  class = "authorization"
	authentication class = "authentication"
	// These three are missing rights too, but arrive as "allow", or with no decision.
	impersonation class = "impersonation"
	escalation    class = "escalation"
	finalizers    class = "finalizers"
	// These two refuse what the API server has allowed. A kubelet's subject is the API server's own user.
	byKubelet  class = "kubelet"
	aggregated class = "aggregated"
	// These are only counted.
	podSecurity class = "podsecurity"
	quota       class = "quota"
	webhook     class = "webhook"
	other       class = "other"
)

func (c class) missingRight() bool {
	return c == authorization || c == impersonation || c == escalation || c == finalizers || c == byKubelet
}

const (
	statusUnauthorized = 401
	statusForbidden    = 403
)

// refusalMessage is how the API server words a refusal.
var refusalMessage = regexp.MustCompile(`User "([^"]+)" cannot (\S+) ` +
	`(?:resource "([^"]+)" in API group "([^"]*)"(?: in the namespace "([^"]+)")?|path "([^"]+)")`)

// parseRefusal returns the refusal that a message quotes.
func parseRefusal(message string) (user string, a facts.Access, ok bool) {
	m := refusalMessage.FindStringSubmatch(strings.ReplaceAll(message, `\"`, `"`))
	if m == nil {
		return "", a, false
	}
	a = facts.Access{Verb: m[2], Group: m[4], Namespace: m[5], Path: m[6]}
	a.Resource, a.Subresource, _ = strings.Cut(m[3], "/")
	return m[1], a, true
}

// classify returns the request that an event refused, if it is a refusal.
func classify(e facts.AuditEvent) (request, bool) {
	r := request{subject: e.User, access: e.Access}
	r.access.Name = ""
	says := func(phrase string) bool { return strings.Contains(e.Message, phrase) }
	refusal, fromKubelet := kubeletRefusal(e)
	switch {
	case e.Decision != "forbid" && deniedByAdmission(e): // a hook or policy chooses its own code and words
		r.class = other
		if says("admission webhook") {
			r.class = webhook
		}
		return r, e.Code == statusForbidden
	case fromKubelet:
		r = request{subject: refusal.User, class: byKubelet, access: refusal.Access}
	case e.Code == statusUnauthorized: // there is no user, so go by where it came from
		r = request{subject: e.SourceIP, class: authentication}
		if e.Resource == "" {
			r.access.Path = "*"
		}
	case e.Decision == "forbid":
		r.class = authorization
	case e.Code != statusForbidden:
		return r, false
	case refusedBehindAPIServer(e):
		r.class = aggregated
	case says("because it is being terminated"):
		// Deleting any namespace causes some. By namespace, they would crowd out real refusals.
		r.class, r.access.Namespace = other, ""
	case says("admission webhook"):
		r.class = webhook
	case says("violates PodSecurity"), says("security context constraint"):
		r.class = podSecurity
	case says("exceeded quota"), says("failed quota"):
		r.class = quota
	case says("RBAC permissions not currently held"):
		r.class = escalation
	case says("you can't set finalizers on"):
		r.class = finalizers
	case e.Decision == "" && says("cannot impersonate"):
		// The object is the request that the proxy relayed; the missing right is only in the message.
		if _, needed, ok := parseRefusal(e.Message); ok {
			r.access = needed
		}
		r.class = impersonation
	case e.Decision == "" && (says(`" cannot `) || !says(" is forbidden: ")): // admission says that, with another reason
		r.class = authorization
	default:
		r.class = other
	}
	return r, true
}

// racesAuthorizer recognises a kubelet that may have asked a moment before the authorizer knew its new pod.
func racesAuthorizer(e facts.AuditEvent) bool {
	return isNode(e.User) && strings.Contains(e.Reason+e.Message, "no relationship found")
}
