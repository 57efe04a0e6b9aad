// Package alerts holds the runbooks, so that a finding's page can show its own.
package alerts

import "embed"

// RunbookBase is where the runbooks are published.
const RunbookBase = "https://github.com/blindspotexporter/blindspot-exporter/blob/main/alerts/runbooks/"

//go:embed runbooks/*.md
var runbooks embed.FS

// Runbook returns an alert's runbook as Markdown, or nil.
func Runbook(alert string) []byte {
	content, _ := runbooks.ReadFile("runbooks/" + alert + ".md")
	return content
}
