package input

import (
	"maps"
	"sync"

	"github.com/blindspotexporter/blindspot-exporter/internal/facts"
)

// UsageKeeper is a sink that may want the allowed requests too.
type UsageKeeper interface {
	// Usage returns nil if it does not.
	Usage() *Usage
}

// Usage gathers the distinct requests that each user was allowed. The zero value is ready.
type Usage struct {
	mu     sync.Mutex
	byUser map[string]facts.Usage
	count  int
}

func (u *Usage) add(e facts.AuditEvent) {
	// Past the first limit, requests are kept without their object's name, of which there is no end.
	const mostWithNames, mostPerUser, most = 1000, 5000, 500_000
	u.mu.Lock()
	defer u.mu.Unlock()
	usage, known := u.byUser[e.User]
	if len(usage.Requests) >= mostPerUser || u.count >= most {
		return
	}
	if u.byUser == nil {
		u.byUser = map[string]facts.Usage{}
	}
	if !known {
		usage = facts.Usage{Groups: e.Groups, Requests: map[facts.Access]struct{}{}}
		u.byUser[e.User] = usage
	}
	if len(usage.Requests) >= mostWithNames {
		e.Name = ""
	}
	if _, seen := usage.Requests[e.Access]; !seen {
		usage.Requests[e.Access] = struct{}{}
		u.count++
	}
}

// ByUser returns what was gathered.
func (u *Usage) ByUser() map[string]facts.Usage {
	u.mu.Lock()
	defer u.mu.Unlock()
	if u.byUser == nil {
		return nil
	}
	copied := make(map[string]facts.Usage, len(u.byUser))
	for user, usage := range u.byUser {
		copied[user] = facts.Usage{Groups: usage.Groups, Requests: maps.Clone(usage.Requests)}
	}
	return copied
}
