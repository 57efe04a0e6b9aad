package webhook

import (
	"cmp"
	"maps"
	"net/http"
	"regexp"
	"strings"
	"sync"
	"time"

	"github.com/blindspotexporter/blindspot-exporter/internal/facts"
	"github.com/blindspotexporter/blindspot-exporter/internal/text"
)

// complaint is what Events and the audit log say of a hook's failed calls. Only they have the error's text.
type complaint struct {
	message string
	last    time.Time
	count   int
	// audited is true if the audit log says so, and not only Events.
	audited bool
}

func (c complaint) merge(other complaint) complaint {
	if other.last.Before(c.last) {
		c, other = other, c
	}
	return complaint{message: cmp.Or(other.message, c.message), last: other.last, count: c.count + other.count, audited: c.audited || other.audited}
}

// mentioner finds the hooks that an error message blames, by their facts.Hook.Mention.
type mentioner struct{ admission, conversion, discovery *regexp.Regexp }

func newMentioner() mentioner {
	return mentioner{
		admission:  regexp.MustCompile(`failed calling webhook \\?"([^"\\]+)`),
		conversion: regexp.MustCompile(`conversion webhook for ([\w.-]+)/\w+, Kind=(\w+) failed`),
		discovery:  regexp.MustCompile(`[:,] ([\w.-]+)/(v\w+):`),
	}
}

func (m mentioner) find(message string) (mentions []string) {
	for _, match := range m.admission.FindAllStringSubmatch(message, -1) {
		mentions = append(mentions, match[1])
	}
	matches := m.conversion.FindAllStringSubmatch(message, -1)
	if strings.Contains(message, "complete list of server APIs") {
		matches = append(matches, m.discovery.FindAllStringSubmatch(message, -1)...)
	}
	for _, match := range matches {
		mentions = append(mentions, match[2]+"."+match[1])
	}
	return mentions
}

// complaints gathers the audit stream's complaints between rounds.
type complaints struct {
	mentioner
	window time.Duration

	mu      sync.Mutex
	audited map[string]complaint
}

func (c *complaints) audit(e facts.AuditEvent) {
	const mostHooks = 10_000
	c.mu.Lock()
	defer c.mu.Unlock()
	add := func(mention, message string) {
		known, ok := c.audited[mention]
		if e.Time.Sub(known.last) > c.window {
			known = complaint{}
		}
		if ok || len(c.audited) < mostHooks {
			c.audited[mention] = known.merge(complaint{message: message, last: e.Time, count: 1, audited: true})
		}
	}
	for _, name := range e.FailedOpen {
		add(name, "")
	}
	if e.Code == http.StatusInternalServerError {
		for _, mention := range c.find(e.Message) {
			add(mention, e.Message)
		}
	}
}

// recent returns the complaints within the window, by mention.
func (c *complaints) recent(events []facts.Event, now time.Time) map[string]complaint {
	c.mu.Lock()
	maps.DeleteFunc(c.audited, func(_ string, known complaint) bool { return now.Sub(known.last) > c.window })
	all := maps.Clone(c.audited)
	c.mu.Unlock()
	for _, event := range events {
		if now.Sub(event.Last) > c.window {
			continue
		}
		for _, mention := range c.find(event.Message) {
			all[mention] = all[mention].merge(complaint{message: event.Message, last: event.Last, count: event.Count})
		}
	}
	return all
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
