package webhook

import (
	"cmp"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/blindspotexporter/blindspot-exporter/internal/facts"
	"github.com/blindspotexporter/blindspot-exporter/internal/finding"
	"github.com/blindspotexporter/blindspot-exporter/internal/text"
)

// callErrors is what Events and the audit log say of a hook's failed calls. Only they have the error's text.
type callErrors struct {
	message string
	last    time.Time
	count   int
	// audited is true if the audit log says so, and not only Events.
	audited bool
}

func (c callErrors) merge(other callErrors) callErrors {
	if other.last.Before(c.last) {
		c, other = other, c
	}
	return callErrors{
		message: cmp.Or(other.message, c.message), last: other.last,
		count: c.count + other.count, audited: c.audited || other.audited,
	}
}

var (
	admissionError  = regexp.MustCompile(`failed calling webhook \\?"([^"\\]+)`)
	conversionError = regexp.MustCompile(`conversion webhook for ([\w.-]+)/\w+, Kind=(\w+) failed`)
	discoveryError  = regexp.MustCompile(`[:,] ([\w.-]+)/(v\w+):`)
)

// mentionsIn finds the hooks that an error message blames, by their facts.Hook.Mention.
func mentionsIn(message string) (mentions []string) {
	for _, match := range admissionError.FindAllStringSubmatch(message, -1) {
		mentions = append(mentions, match[1])
	}
	matches := conversionError.FindAllStringSubmatch(message, -1)
	if strings.Contains(message, "complete list of server APIs") {
		matches = append(matches, discoveryError.FindAllStringSubmatch(message, -1)...)
	}
	for _, match := range matches {
		mentions = append(mentions, match[2]+"."+match[1])
	}
	return mentions
}

// quoteError returns the error's own part of a message, without what a hook sent as its answer.
func quoteError(message string) string {
	for _, lead := range []string{"failed calling webhook", "conversion webhook for"} {
		if i := strings.Index(message, lead); i >= 0 {
			message = message[i:]
		}
	}
	message, _, _ = strings.Cut(message, ` ("`)
	return text.Shorten(message, 400)
}

func containsAny(message string, phrases ...string) bool {
	return slices.ContainsFunc(phrases, func(phrase string) bool { return strings.Contains(message, phrase) })
}

// lacksBackend reports whether the API server's error says that it had no Service or endpoint to dial.
func lacksBackend(message string) bool {
	return containsAny(message, "no endpoints available", `" not found`)
}

// failedInHandler reports whether a call reached an admission webhook, which then answered with an error
// or garbage, or hung up. Many healthy ones do that to an object unlike any that they expect.
func failedInHandler(message string) bool {
	quote := quoteError(message)
	cannotDial := containsAny(quote, "dial tcp", "x509:") || lacksBackend(quote) || checkControlPlanePath(quote).Found()
	return admissionError.MatchString(message) && !cannotDial && facts.ConnectionCause(quote) != finding.CauseTimeout
}
