package rbac

import (
	"slices"
	"time"
)

// mostNames is how many objects a rule names. A client that asks for more gets a rule that names none.
const mostNames = 20

// refusedNames are the objects that one request was last refused for, the latest first.
type refusedNames []refusedName

type refusedName struct {
	name  string
	count int
	last  time.Time
}

// with returns the names after more refusals, and may change the receiver.
func (n refusedNames) with(more refusedName) refusedNames {
	if i := slices.IndexFunc(n, func(known refusedName) bool { return known.name == more.name }); i >= 0 {
		more.count, more.last = more.count+n[i].count, later(more.last, n[i].last)
		n = slices.Delete(n, i, i+1)
	}
	return slices.Insert(n[:min(len(n), mostNames)], 0, more)
}

// wanted returns the names that a rule needs. It is just "" where no list of names would do.
func (n refusedNames) wanted() (names []string) {
	loops := slices.ContainsFunc(n, func(known refusedName) bool { return known.count >= loopRefusals })
	for _, known := range n {
		// A loop's fix must not carry along whatever else the subject once tried.
		triedOnce := loops && known.count == 1
		if !triedOnce && n[0].last.Sub(known.last) < listedFor {
			names = append(names, known.name)
		}
	}
	if len(names) == 0 && len(n) > 0 { // the loop was long ago
		names = []string{n[0].name}
	}
	if len(names) == 0 || len(names) > mostNames || slices.Contains(names, "") {
		return []string{""}
	}
	return names
}
