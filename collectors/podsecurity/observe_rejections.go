package podsecurity

import (
	"maps"
	"sync"

	"github.com/blindspotexporter/blindspot-exporter/internal/facts"
)

const mostRejections = 5000

// rejectionMemory remembers refusals for longer than the hour that their Events last. The zero value is ready.
type rejectionMemory struct {
	known map[facts.Ref]rejection

	mu sync.Mutex
	// audited holds the stream's refusals until the next round.
	audited map[attempt]rejection
}

// attempt is who tried to create which pod.
type attempt struct{ user, namespace, pod string }

func (m *rejectionMemory) audit(e facts.AuditEvent) {
	if e.Verb != "create" || e.Resource != "pods" || e.DryRun { // nobody waits for a dry run's pod
		return
	}
	refused, ok := parseRejection(e.Message, e.Namespace, e.Time)
	m.mu.Lock()
	defer m.mu.Unlock()
	if !ok || len(m.audited) >= mostRejections {
		return
	}
	if m.audited == nil {
		m.audited = map[attempt]rejection{}
	}
	key := attempt{e.User, e.Namespace, refused.pod}
	refused.count += m.audited[key].count
	m.audited[key] = refused
}

func (m *rejectionMemory) takeAudited() (audited map[attempt]rejection) {
	m.mu.Lock()
	defer m.mu.Unlock()
	audited, m.audited = m.audited, nil
	return audited
}

// note keeps the latest rejection of each.
func (m *rejectionMemory) note(ref facts.Ref, refused rejection) {
	old, known := m.known[ref]
	if known && refused.last.Before(old.last) || !known && len(m.known) >= mostRejections {
		return
	}
	if m.known == nil {
		m.known = map[facts.Ref]rejection{}
	}
	m.known[ref] = refused
}

// current returns the rejections that still hold, by whom they concern.
func (m *rejectionMemory) current(o observation) map[facts.Ref]rejection {
	for _, event := range o.events.Value {
		if refused, ok := parseRejection(event.Message, event.About.Namespace, event.Last); ok {
			refused.count, refused.heard.In = event.Count, event.About.Namespace
			m.note(o.owners.Top(event.About), refused)
		}
	}
	for key, refused := range m.takeAudited() {
		if ref, ok := refused.whom(o, key.user); ok {
			refused.count += m.known[ref].count
			m.note(ref, refused)
		}
	}
	// A ReplicaSet's condition lasts exactly as long as the refusals do.
	for _, u := range o.units {
		for _, maker := range u.makers {
			if refused, ok := parseRejection(maker.Failure, u.Namespace, o.now); ok {
				m.note(u.Ref, refused)
			}
		}
	}
	holding := maps.Clone(m.known)
	maps.DeleteFunc(holding, func(ref facts.Ref, refused rejection) bool { return !refused.stillHolds(o, ref) })
	if o.workloads.Known() { // otherwise a workload that seems gone may not be
		m.known = maps.Clone(holding)
	}
	return holding
}
