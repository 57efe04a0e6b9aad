package objects

import (
	"sync"

	"github.com/blindspotexporter/blindspot-exporter/internal/facts"
)

const (
	// assured is what a namespace may hold of each resource in any case, so that too many ConfigMaps hide none of its pods.
	assured = 1 << 20
	// entryBytes is what a watch itself spends on an object.
	entryBytes = 100
)

// ledger keeps each namespace within its budget of memory, over all watches.
type ledger struct {
	// budget is in bytes. Zero stands for no limit.
	budget int

	mu       sync.Mutex
	accounts []*account
}

// account is the memory that one watch holds.
type account struct {
	ledger *ledger
	// sheet is that of the watch's latest list.
	sheet *sheet
}

// sheet is the memory that one list, with the changes since, holds.
type sheet struct {
	byNamespace map[string]int
	// A part that facts share is paid for once, by the namespace that brought it.
	parts map[string]sharedPart
}

type sharedPart struct {
	payer   string
	holders int
}

func newSheet() *sheet { return &sheet{byNamespace: map[string]int{}, parts: map[string]sharedPart{}} }

func (l *ledger) open() *account {
	l.mu.Lock()
	defer l.mu.Unlock()
	a := &account{ledger: l, sheet: newSheet()}
	l.accounts = append(l.accounts, a)
	return a
}

// use makes a sheet the one that counts against the other watches.
func (a *account) use(s *sheet) {
	a.ledger.mu.Lock()
	defer a.ledger.mu.Unlock()
	a.sheet = s
}

// charge enters a fact on a sheet, unless that takes its namespace past the budget.
func charge[T any](a *account, s *sheet, namespace string, fact T) bool {
	if !a.ledger.limits(namespace) {
		return true
	}
	a.ledger.mu.Lock()
	defer a.ledger.mu.Unlock()
	enter(s, namespace, fact, 1)
	if a.affords(s, namespace) {
		return true
	}
	enter(s, namespace, fact, -1)
	return false
}

func refund[T any](a *account, s *sheet, namespace string, fact T) {
	if !a.ledger.limits(namespace) {
		return
	}
	a.ledger.mu.Lock()
	defer a.ledger.mu.Unlock()
	enter(s, namespace, fact, -1)
}

// limits leaves out cluster-wide objects, which no tenant makes.
func (l *ledger) limits(namespace string) bool { return l.budget > 0 && namespace != "" }

func (a *account) affords(s *sheet, namespace string) bool {
	held := s.byNamespace[namespace]
	if held <= assured {
		return true
	}
	for _, other := range a.ledger.accounts {
		if other != a {
			held += other.sheet.byNamespace[namespace]
		}
	}
	return held <= a.ledger.budget
}

// enter adds a fact with a sign of 1, and takes it away with -1.
func enter[T any](s *sheet, namespace string, fact T, sign int) {
	own := facts.Size(fact, func(id string, bytes int) {
		part, held := s.parts[id]
		if !held {
			part.payer = namespace
			s.add(namespace, bytes)
		}
		if part.holders += sign; part.holders > 0 {
			s.parts[id] = part
			return
		}
		delete(s.parts, id)
		s.add(part.payer, -bytes)
	})
	s.add(namespace, sign*(own+entryBytes))
}

func (s *sheet) add(namespace string, bytes int) {
	if s.byNamespace[namespace] += bytes; s.byNamespace[namespace] == 0 {
		delete(s.byNamespace, namespace)
	}
}
