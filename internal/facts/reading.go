package facts

import (
	"errors"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/blindspotexporter/blindspot-exporter/internal/finding"
)

// Reading is how one look at a source went.
type Reading struct {
	Source finding.Source
	// At is when what it gave was last known to be true. It is zero if it gave nothing.
	At time.Time
	// Gaps say what could not be read.
	Gaps []finding.Gap
	// Extent is set if only a part was asked for, or collected. Its gap is then the only one.
	Extent *Extent
}

// Extent is the part of a resource that is known in full. Elsewhere, what is absent may exist all the same.
type Extent struct {
	Namespaces sets.Set[string]
	// AllBut, if set, stands for every namespace except this one.
	AllBut string
	Gap    finding.Gap
}

func (e *Extent) has(namespace string) bool {
	if e.AllBut != "" {
		return namespace != "" && namespace != e.AllBut
	}
	return e.Namespaces.Has(namespace)
}

// Read describes a look at a source that gives all or nothing. After an error it has
// given nothing, unless that is a stale gap: then it has given what it knew before.
func Read(source finding.Source, at time.Time, err error) Reading {
	r := ReadPart(source, at, err)
	if slices.ContainsFunc(r.Gaps, func(g finding.Gap) bool { return !g.Stale }) {
		r.At = time.Time{}
	}
	return r
}

// ReadPart describes a look that gave something, whatever err says that it missed.
func ReadPart(source finding.Source, at time.Time, err error) Reading {
	return Reading{Source: source, At: at, Gaps: gapsIn(err)}
}

// Unread describes a source that gave nothing. Its name is that of the gap's source.
func Unread(gap finding.Gap) Reading {
	return Reading{Source: finding.Source{Name: gap.Source}, Gaps: []finding.Gap{gap}}
}

func gapsIn(err error) (gaps []finding.Gap) {
	if joined, ok := err.(interface{ Unwrap() []error }); ok {
		for _, each := range joined.Unwrap() {
			gaps = append(gaps, gapsIn(each)...)
		}
		return gaps
	}
	if gap, ok := errors.AsType[*finding.Gap](err); ok {
		return []finding.Gap{*gap}
	} else if err != nil {
		return []finding.Gap{{Source: "collector", Cause: finding.Failed, Fix: err.Error()}}
	}
	return nil
}

// Known reports whether it gave something, however old.
func (r Reading) Known() bool { return !r.At.IsZero() }

// Fresh reports whether it gave everything, as it is now.
func (r Reading) Fresh() bool { return r.Known() && len(r.Gaps) == 0 }

// Stale reports whether it gave what it knew before, and could not refresh that.
func (r Reading) Stale() bool {
	return slices.ContainsFunc(r.Gaps, func(g finding.Gap) bool { return g.Stale })
}

// Failed reports whether it has a gap that the user did not choose.
func (r Reading) Failed() bool {
	return slices.ContainsFunc(r.Gaps, func(g finding.Gap) bool { return !g.Chosen() })
}

// Readings are those behind one fact. A fact that was never asked for has none, and is not known.
type Readings []Reading

// Known reports whether every source gave something.
func (rs Readings) Known() bool { return rs.all(Reading.Known) }

// PartlyKnown reports whether any did.
func (rs Readings) PartlyKnown() bool { return slices.ContainsFunc(rs, Reading.Known) }

// Fresh reports whether every source gave everything, so that what is absent does not exist.
func (rs Readings) Fresh() bool { return rs.all(Reading.Fresh) }

// Current reports whether every source gave, as it is now, everything within its extent.
func (rs Readings) Current() bool {
	return rs.all(func(r Reading) bool { return r.Fresh() || r.Extent != nil })
}

// Omits reports whether a namespace is outside the extent of a resource. "" stands for all, or for none.
func (rs Readings) Omits(resource, namespace string) bool {
	return slices.ContainsFunc(rs, func(r Reading) bool {
		return r.Extent != nil && r.Source.Name == resource && !r.Extent.has(namespace)
	})
}

// Has reports whether one has a gap with the cause.
func (rs Readings) Has(cause finding.GapCause) bool {
	return slices.ContainsFunc(rs, func(r Reading) bool {
		return slices.ContainsFunc(r.Gaps, func(g finding.Gap) bool { return g.Cause == cause })
	})
}

func (rs Readings) all(holds func(Reading) bool) bool {
	return len(rs) > 0 && !slices.ContainsFunc(rs, func(r Reading) bool { return !holds(r) })
}

// Fact is a value, with when it was read and what could not be.
type Fact[T any] struct {
	Value T
	Readings
}

// NewFact returns a value that came from one reading.
func NewFact[T any](value T, reading Reading) Fact[T] { return Fact[T]{value, Readings{reading}} }
