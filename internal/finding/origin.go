package finding

import (
	"strconv"
	"time"
)

// Location is a place in a file.
type Location struct {
	File string `json:"file"`
	// Line counts from 1. It is 0 for the whole file.
	Line int `json:"line,omitempty"`
}

func (l Location) String() string {
	if l.Line == 0 {
		return l.File
	}
	return l.File + ":" + strconv.Itoa(l.Line)
}

// Dump describes a dump that was judged in place of a cluster.
type Dump struct {
	// Captured is the time that it was judged at, and TimeFrom says how that is known.
	Captured time.Time `json:"captured"`
	TimeFrom string    `json:"timeFrom"`
	// Version is that of Kubernetes, if it is known.
	Version     string `json:"version,omitempty"`
	Objects     int    `json:"objects"`
	Logs        int    `json:"logs"`
	AuditEvents int    `json:"auditEvents"`
}

// Plan describes a change that was judged before it is made. Findings are then what it would newly break.
type Plan struct {
	Objects       int    `json:"objects"`
	TargetVersion string `json:"targetVersion,omitempty"`
}
