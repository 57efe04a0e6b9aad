package decode

import (
	"strings"
	"time"
)

// parseTime reads RFC 3339, and what pipelines make of it: a space for the T, an offset
// without its colon, or no zone, which means UTC. It returns the zero time for anything else.
func parseTime(s string) time.Time {
	const dateLength, dateAndTime = len(time.DateOnly), "2006-01-02T15:04:05"
	if len(s) > dateLength && s[dateLength] == ' ' {
		s = s[:dateLength] + "T" + s[dateLength+1:]
	}
	s = strings.ReplaceAll(strings.TrimSuffix(s, "UTC"), " ", "")
	for _, layout := range []string{time.RFC3339, dateAndTime + "Z0700", dateAndTime + "Z07", dateAndTime} {
		if t, err := time.Parse(layout, s); err == nil {
			return t
		}
	}
	return time.Time{}
}
