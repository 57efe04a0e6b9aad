package history

import (
	"hash/fnv"
	"io"
	"slices"
	"strings"
	"time"
	"unicode"

	"github.com/blindspotexporter/blindspot-exporter/internal/finding"
	"github.com/blindspotexporter/blindspot-exporter/internal/text"
)

const (
	// longestLabel keeps within the usual label_value_length_limit of 1,024 bytes.
	longestLabel = 1020
	// refreshAfter is how old the counts and ages in a notice may get.
	refreshAfter = 6 * time.Hour
)

// notice keeps a finding's notice for as long as only the numbers in its evidence change. Each new text is a new series.
func notice(f *finding.Finding, now time.Time) *finding.Notice {
	hash := fnv.New64a()
	_, _ = io.WriteString(hash, withoutNumbers(f.Evidence)+f.Fix+f.Since.String())
	if old := f.Notice; old != nil && old.Basis == hash.Sum64() && now.Sub(old.Made) < refreshAfter {
		return old
	}
	return &finding.Notice{Evidence: evidenceOf(f), Fix: fixOf(f), Basis: hash.Sum64(), Made: now}
}

// withoutNumbers leaves out each word with a digit, and the word after it, which is its unit.
func withoutNumbers(s string) string {
	var kept strings.Builder
	afterNumber := false
	for word := range strings.FieldsSeq(s) {
		isNumber := strings.ContainsFunc(word, unicode.IsDigit)
		if !isNumber && !afterNumber {
			kept.WriteString(word)
		}
		afterNumber = isNumber
	}
	return kept.String()
}

func evidenceOf(f *finding.Finding) string {
	story := " First seen at " + text.Time(f.Since) + "."
	if len(f.Changes) > 0 {
		story += " Shortly before, " + text.Shorten(f.Changes[0].String(), longestLabel/4) + "."
	}
	return text.Shorten(f.Evidence, longestLabel-len(story)-len(" … ")) + story
}

// fixOf gives as many of the fix's alternatives as fit, each whole. If not even the first does, it gives its first line.
func fixOf(f *finding.Finding) string {
	if len(f.Fix) <= longestLabel && !slices.ContainsFunc(f.Steps, spoiltByChat) {
		return f.Fix
	}
	rest := "\nThe whole fix is at " + f.Link
	for end, step := range slices.Backward(f.Steps) {
		if kept := f.Steps[:end]; step.Alternative && end > 0 && len(kept.String()+rest) <= longestLabel && !slices.ContainsFunc(kept, spoiltByChat) {
			return kept.String() + rest
		}
	}
	var summary string
	if len(f.Steps) > 0 && f.Steps[0].Kind == finding.Prose {
		summary = text.Shorten(f.Steps[0].Text, longestLabel/2)
	}
	return strings.TrimSpace(summary + rest)
}

// spoiltByChat reports whether a step holds what the Slack template must break up, so that it could not be pasted.
func spoiltByChat(step finding.Step) bool {
	return step.Kind != finding.Prose && (strings.Contains(step.Text, "://") || strings.Contains(step.Text, "```"))
}
