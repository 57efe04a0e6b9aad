// Package recent remembers, in a few bytes each, which values were seen lately.
package recent

import (
	"hash/maphash"

	"k8s.io/apimachinery/pkg/util/sets"
)

// Set holds the hashes of at least the latest size values, and of at most twice as many.
// It is not safe for concurrent use.
type Set[T comparable] struct {
	size           int
	seed           maphash.Seed
	current, older sets.Set[uint64]
}

// NewSet returns an empty set.
func NewSet[T comparable](size int) *Set[T] {
	return &Set[T]{size: size, seed: maphash.MakeSeed(), current: sets.New[uint64]()}
}

// Has reports whether a value was added lately.
func (s *Set[T]) Has(value T) bool {
	hash := maphash.Comparable(s.seed, value)
	return s.current.Has(hash) || s.older.Has(hash)
}

// Add remembers a value.
func (s *Set[T]) Add(value T) {
	if len(s.current) >= s.size {
		s.current, s.older = sets.New[uint64](), s.current
	}
	s.current.Insert(maphash.Comparable(s.seed, value))
}
