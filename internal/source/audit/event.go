// Package audit is the API server's audit log as a source. It passes on only
// what collectors judge: refused requests, and calls to webhooks that failed.
package audit

import (
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/blindspotexporter/blindspot-exporter/internal/source/kube"
	"github.com/blindspotexporter/blindspot-exporter/internal/text"
)

// Event is one finished request.
type Event struct {
	ID   string
	Time time.Time
	// User is who was judged: the impersonated user, if there is one.
	User         string
	Groups       []string
	Impersonator string
	Pod          string
	UserAgent    string
	SourceIP     string
	kube.Access
	Code    int
	Message string
	// Decision is the authorizer's "allow" or "forbid", or empty; Reason is its explanation.
	Decision, Reason string
	// FailedOpen names the webhooks that were skipped after an error.
	FailedOpen []string
	// Replayed events predate this process. They rebuild its picture, and are not counted again.
	Replayed bool
}

func (e *Event) interesting() bool {
	return e.Code == http.StatusUnauthorized || e.Code == http.StatusForbidden || e.Decision == "forbid" ||
		len(e.FailedOpen) > 0 || e.Code == http.StatusInternalServerError && strings.Contains(e.Message, "webhook")
}

// native is an audit.k8s.io Event.
type native struct {
	AuditID          string
	Stage            string
	RequestURI       string
	Verb             string
	User             identity
	ImpersonatedUser *identity
	UserAgent        string
	SourceIPs        []string
	ObjectRef        struct{ APIGroup, APIVersion, Resource, Subresource, Namespace, Name string }
	ResponseStatus   struct {
		Code    int
		Message string
	}
	RequestReceivedTimestamp string
	Annotations              map[string]string
}

type identity struct {
	Username string
	Groups   []string
	Extra    map[string][]string
}

func (n *native) isEvent() bool { return n.Verb != "" && (n.AuditID != "" || n.RequestURI != "") }

func (n *native) event() Event {
	ref := n.ObjectRef
	e := Event{
		ID: n.AuditID, User: n.User.Username, Groups: n.User.Groups, UserAgent: n.UserAgent,
		Access: kube.Access{Verb: n.Verb, Group: ref.APIGroup, Resource: ref.Resource, Subresource: ref.Subresource, Namespace: ref.Namespace, Name: ref.Name},
		Code:   n.ResponseStatus.Code, Message: n.ResponseStatus.Message,
	}
	e.Time, _ = time.Parse(time.RFC3339Nano, n.RequestReceivedTimestamp)
	if ref.Resource == "" {
		e.Path, _, _ = strings.Cut(n.RequestURI, "?")
	}
	if pods := n.User.Extra["authentication.kubernetes.io/pod-name"]; len(pods) > 0 {
		e.Pod = pods[0]
	}
	if len(n.SourceIPs) > 0 {
		e.SourceIP = n.SourceIPs[0]
	}
	if as := n.ImpersonatedUser; as != nil && as.Username != "" {
		e.Impersonator, e.User, e.Groups = e.User, as.Username, as.Groups
	}
	e.annotate(n.Annotations)
	return e
}

func (e *Event) annotate(annotations map[string]string) {
	e.Decision = annotations["authorization.k8s.io/decision"]
	e.Reason = annotations["authorization.k8s.io/reason"]
	for key, value := range annotations {
		if strings.HasPrefix(key, "failed-open.") {
			e.FailedOpen = append(e.FailedOpen, value)
		}
	}
	slices.Sort(e.FailedOpen)
}

// bound shortens what a client controls, so that a kept event has a known size.
func (e *Event) bound() {
	const name, prose, groups = 320, 2000, 64
	e.Groups = e.Groups[:min(len(e.Groups), groups)]
	for i := range e.Groups {
		e.Groups[i] = text.Shorten(e.Groups[i], name)
	}
	for _, field := range []*string{&e.ID, &e.User, &e.Impersonator, &e.Pod, &e.UserAgent, &e.SourceIP, &e.Verb, &e.Group, &e.Resource, &e.Subresource, &e.Namespace, &e.Name, &e.Path} {
		*field = text.Shorten(*field, name)
	}
	e.Message, e.Reason = text.Shorten(e.Message, prose), text.Shorten(e.Reason, prose)
}
