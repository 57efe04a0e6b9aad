package lab

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"github.com/blindspotexporter/blindspot-exporter/internal/finding"
)

// Summary adds assertions to the exporter's JSON.
type Summary struct{ finding.Summary }

func (l *Lab) parseSummary(body string) (s Summary) {
	l.T.Helper()
	if err := json.Unmarshal([]byte(body), &s); err != nil {
		l.T.Fatalf("%v: %s", err, body)
	}
	for _, f := range s.Findings {
		Check(l.T, finding.Validate(f))
	}
	return s
}

func line(f finding.Finding) string {
	return fmt.Sprintf("%s %s/%s %s: %s Fix: %s", f.Severity, f.Reason, f.Cause, f.Object, f.Evidence, f.Fix)
}

func (s Summary) String() string {
	var lines []string
	for _, f := range s.Findings {
		lines = append(lines, line(f))
	}
	for _, u := range s.Unchecked {
		lines = append(lines, fmt.Sprintf("unchecked %s %s/%s: %s", u.Collector, u.Source, u.Cause, u.Fix))
	}
	return "\n" + strings.Join(lines, "\n")
}

// Find returns the first finding whose "severity Reason/cause object: evidence Fix: fix" holds every one of the parts.
func (s Summary) Find(parts ...string) (finding.Finding, error) {
	for _, f := range s.Findings {
		if containsAll(line(f), parts) {
			return f, nil
		}
	}
	return finding.Finding{}, fmt.Errorf("no finding with %q in:%s", parts, s)
}

// Has is Find without the finding.
func (s Summary) Has(parts ...string) error {
	_, err := s.Find(parts...)
	return err
}

// Quiet returns an error if a finding above info holds every one of the parts.
func (s Summary) Quiet(parts ...string) error {
	for _, f := range s.Findings {
		if f.Severity != finding.Info && containsAll(line(f), parts) {
			return fmt.Errorf("unexpected finding: %s", line(f))
		}
	}
	return nil
}

// Skipped returns an error unless "collector source/cause: fix" of something unchecked holds every one of the parts.
func (s Summary) Skipped(parts ...string) error {
	return Expect(slices.ContainsFunc(s.Unchecked, func(u finding.Unchecked) bool {
		return containsAll(fmt.Sprintf("%s %s/%s: %s", u.Collector, u.Source, u.Cause, u.Fix), parts)
	}), "nothing unchecked with %q in:%s", parts, s)
}

func containsAll(s string, parts []string) bool {
	return !slices.ContainsFunc(parts, func(part string) bool { return !strings.Contains(s, part) })
}
