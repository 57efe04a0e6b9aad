package rbac

import (
	"regexp"
	"slices"
	"strings"

	"github.com/blindspotexporter/blindspot-exporter/internal/facts"
)

// These are refusals of requests that the API server's authorizer allowed. The patterns
// start where the message does, since a client chooses the names that stand further in.
var (
	authorizerMessage = regexp.MustCompile(`^(?:[\w.-]+(?: "([^"\\]*)")? is )?forbidden: User "`)
	podMessage        = regexp.MustCompile(`^pods "[^"\\]*" is forbidden:`)
)

func deniedByAdmission(e facts.AuditEvent) bool {
	return strings.Contains(e.Message, "denied the request") || strings.Contains(e.Message, "denied request")
}

func isStream(a facts.Access) bool {
	return a.Resource == "pods" && slices.Contains([]string{"exec", "attach", "portforward"}, a.Subresource)
}

// kubeletRefusal returns the refusal that a kubelet gave the API server, if the request goes to one.
func kubeletRefusal(e facts.AuditEvent) (facts.KubeletRefusal, bool) {
	toKubelet := isStream(e.Access) || slices.Contains([]string{"pods/log", "nodes/proxy"}, resourceOf(e.Access))
	if e.Code == statusUnauthorized { // the caller got past the authorizer, so the credential is not theirs
		return facts.KubeletRefusal{}, toKubelet && e.Decision == "allow"
	}
	refusal, ok := facts.ParseKubeletRefusal(e.Message)
	return refusal, ok && toKubelet && e.Code == statusForbidden && e.Decision != "forbid"
}

// quotedRefusal returns what an authorizer behind the API server refused, and to whom.
func quotedRefusal(e facts.AuditEvent) (user string, a facts.Access, ok bool) {
	m := authorizerMessage.FindStringSubmatch(e.Message)
	if m == nil {
		return "", a, false
	}
	user, a, ok = parseRefusal(e.Message)
	a.Name = m[1]
	return user, a, ok
}

// restate turns an allowed request that failed for lack of another right into the refusal of that right.
func restate(e facts.AuditEvent) facts.AuditEvent {
	if e.Code != statusForbidden || e.Decision != "allow" || deniedByAdmission(e) {
		return e
	}
	user, needed, quoted := quotedRefusal(e)
	_, fromKubelet := kubeletRefusal(e)
	switch {
	case quoted && (needed.Verb != e.Verb || needed.Group != e.Group || resourceOf(needed) != resourceOf(e.Access)):
		if user != e.User { // an aggregated server was itself refused, and passed that on
			e.User, e.Groups, e.Impersonator, e.Pod, e.SourceIP, e.UserAgent = user, nil, "", "", "", ""
		}
		e.Access, e.Decision = needed, "forbid"
	case !fromKubelet && e.Verb == "get" && isStream(e.Access) && podMessage.MatchString(e.Message):
		// From 1.35 a WebSocket's get takes create too. The message need not say so.
		e.Verb, e.Decision = "create", "forbid"
	}
	return e
}

// refusedBehindAPIServer recognises the 403 of an aggregated server. The audit log seldom has its message,
// but admission never sees a read. What a pod or Service answers through the proxy is its own business.
func refusedBehindAPIServer(e facts.AuditEvent) bool {
	_, _, quoted := quotedRefusal(e)
	reads := slices.Contains([]string{"get", "list", "watch"}, e.Verb) && e.Resource != "" && e.Subresource != "proxy"
	return e.Decision == "allow" && (quoted || reads && e.Message == "")
}
