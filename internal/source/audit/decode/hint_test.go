package decode

import (
	"strings"
	"testing"

	"github.com/blindspotexporter/blindspot-exporter/internal/facts"
	"github.com/blindspotexporter/blindspot-exporter/internal/source/audit/audittest"
)

func TestFormsThatAreNotReadAreNamed(t *testing.T) {
	const csv = "@timestamp,@message\n2024,\"{\"\"kind\"\":\"\"Event\"\"}\"\n"
	for content, want := range map[string]string{
		"\r\n": "empty", "PK\x03\x04a": "archive", "BZh91": "archive", "\xfd7zXZ\x00": "archive", "\x28\xb5\x2f\xfd": "archive",
		csv: "CSV", audittest.Gzip(csv): "CSV", "---\ninsertId: a\n": "YAML", "I0506 another log\n": "",
	} {
		d := New(func(facts.AuditEvent) {})
		if _, _, err := d.Open(strings.NewReader(content)); err != nil || !strings.Contains(d.Hint(), want) || want == "" && d.Hint() != "" {
			t.Errorf("%q: got %q, %v", content, d.Hint(), err)
		}
	}
}
