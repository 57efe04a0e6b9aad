// Package incident stages five failures, each after a public report, for the
// end-to-end tests and the demo.
package incident

import "github.com/blindspotexporter/blindspot-exporter/test/internal/lab"

// Flags returns the flags of an exporter in the pod network that watches for all five.
func Flags(l *lab.Lab) []string {
	return []string{"--state.file=state.json", "--audit.file=" + l.AuditLog, "--rbac.loop-duration=2s", "--podsecurity.logs"}
}
