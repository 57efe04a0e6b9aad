// Package audit is the API server's audit log as a source. It passes on only
// what collectors judge: refused requests, and calls to webhooks that failed.
package audit

import (
	"net/http"
	"slices"
	"strings"

	"github.com/blindspotexporter/blindspot-exporter/internal/facts"
	"github.com/blindspotexporter/blindspot-exporter/internal/text"
)

func interesting(e *Event) bool {
	return e.Code == http.StatusUnauthorized || e.Code == http.StatusForbidden || e.Decision == "forbid" ||
		len(e.FailedOpen) > 0 || e.Code == http.StatusInternalServerError && strings.Contains(e.Message, "webhook")
}

// bound shortens what a client controls, so that a kept event has a known size.
func bound(e *Event) {
	const name, prose, groups = 320, 4000, 32
	e.Groups, e.FailedOpen = slices.Clone(e.Groups[:min(len(e.Groups), groups)]), e.FailedOpen[:min(len(e.FailedOpen), groups)]
	for i := range e.Groups {
		e.Groups[i] = text.Shorten(e.Groups[i], name)
	}
	for _, field := range []*string{&e.ID, &e.User, &e.Impersonator, &e.Pod, &e.UserAgent, &e.SourceIP, &e.Verb, &e.Group, &e.Resource, &e.Subresource, &e.Namespace, &e.Name, &e.Path, &e.Decision, &e.OwnerAPIVersion, &e.OwnerKind} {
		*field = text.Shorten(*field, name)
	}
	e.Message, e.Reason = text.Shorten(e.Message, prose), text.Shorten(e.Reason, prose)
}

// Event and Counts are what the stream hands out.
type (
	Event  = facts.AuditEvent
	Counts = facts.AuditCounts
)
