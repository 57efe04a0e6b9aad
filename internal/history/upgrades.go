package history

import (
	"fmt"
	"time"

	"github.com/blindspotexporter/blindspot-exporter/internal/finding"
)

// upgrades follows the cluster's version.
type upgrades struct {
	Current  string    `json:"current,omitempty"`
	Previous string    `json:"previous,omitempty"`
	At       time.Time `json:"at,omitzero"`
}

// see reports whether the version is news.
func (u *upgrades) see(version string, now time.Time) bool {
	// While API servers are upgraded one by one, both versions answer.
	rolling := version == u.Previous && now.Sub(u.At) < shortlyBefore
	if version == "" || version == u.Current || rolling {
		return false
	}
	*u = upgrades{Current: version, Previous: u.Current, At: now}
	return true
}

func (u *upgrades) since(t time.Time) []finding.Change {
	if u.Previous == "" || u.At.Before(t) {
		return nil
	}
	return []finding.Change{{
		Object: finding.Object{Kind: "APIServer", Name: "kube-apiserver"}, At: u.At,
		What: fmt.Sprintf("first seen to be %s, after %s,", u.Current, u.Previous),
	}}
}
