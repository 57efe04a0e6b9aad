package httpserver

import (
	"net"
	"sync"
)

// seats bounds a crowd without turning newcomers away: the host that has most gives up its longest-held.
type seats[K comparable] struct {
	limit int

	mu     sync.Mutex
	taken  map[K]*seat
	byHost map[string]int
	clock  int
}

type seat struct {
	host  string
	since int
	evict func()
}

func newSeats[K comparable](limit int) *seats[K] {
	return &seats[K]{limit: limit, taken: map[K]*seat{}, byHost: map[string]int{}}
}

// take seats a client. evict must not wait, and is never called once leave has returned.
func (s *seats[K]) take(key K, address string, evict func()) {
	host, _, _ := net.SplitHostPort(address)
	s.mu.Lock()
	defer s.mu.Unlock()
	s.clock++
	s.taken[key] = &seat{host, s.clock, evict}
	s.byHost[host]++
	if len(s.taken) <= s.limit {
		return
	}
	victim := key
	for other, candidate := range s.taken {
		chosen := s.taken[victim]
		if more := s.byHost[candidate.host] - s.byHost[chosen.host]; more > 0 || more == 0 && candidate.since < chosen.since {
			victim = other
		}
	}
	s.taken[victim].evict()
	s.remove(victim)
}

// renew counts a seat as taken just now.
func (s *seats[K]) renew(key K) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if held := s.taken[key]; held != nil {
		s.clock++
		held.since = s.clock
	}
}

func (s *seats[K]) leave(key K) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.remove(key)
}

func (s *seats[K]) remove(key K) {
	held := s.taken[key]
	if held == nil {
		return
	}
	delete(s.taken, key)
	if s.byHost[held.host]--; s.byHost[held.host] == 0 {
		delete(s.byHost, held.host)
	}
}
