// Package findingtest compares findings in table tests.
package findingtest

import (
	"fmt"
	"strings"
	"testing"

	"github.com/blindspotexporter/blindspot-exporter/internal/finding"
)

// Expect folds the findings, and fails unless they fit the catalogue and their
// verdicts are want: "severity Reason/cause", joined by "; ", or "" for none.
// Each mention must be in some finding's object, evidence or fix.
func Expect(t *testing.T, findings []finding.Finding, want string, mentions ...string) {
	t.Helper()
	var verdicts []string
	var said strings.Builder
	findings = finding.Fold(findings)
	finding.Complete(findings)
	for _, f := range findings {
		if err := finding.Validate(f); err != nil {
			t.Error(err)
		}
		verdicts = append(verdicts, fmt.Sprintf("%s %s/%s", f.Severity, f.Reason, f.Cause))
		fmt.Fprintf(&said, "%s: %s\n%s\n", f.Object, f.Evidence, f.Fix)
	}
	if got := strings.Join(verdicts, "; "); got != want {
		t.Errorf("got %q, want %q\n%s", got, want, &said)
	}
	for _, mention := range mentions {
		if !strings.Contains(said.String(), mention) {
			t.Errorf("no mention of %q in:\n%s", mention, &said)
		}
	}
}
