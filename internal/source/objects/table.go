package objects

import (
	"hash/maphash"
	"maps"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/sets"
)

// table is the facts of one list, and of the changes since.
type table[T any] struct {
	account *account
	sheet   *sheet
	items   map[objectKey]T
	// sorted is nil when the items have changed.
	sorted []T
	// omitted holds, by namespace, the hashed names of the objects that were past a budget.
	omitted map[string]sets.Set[uint64]
	seed    maphash.Seed
	// retired says that another table has taken its place.
	retired bool
}

type objectKey struct{ namespace, name string }

func newTable[T any](a *account) *table[T] {
	return &table[T]{account: a, sheet: newSheet(), items: map[objectKey]T{}, omitted: map[string]sets.Set[uint64]{}, seed: maphash.MakeSeed()}
}

// remove returns what was kept of an object.
func (t *table[T]) remove(key objectKey) (old T, known bool) {
	if names := t.omitted[key.namespace]; names != nil && names.Delete(maphash.String(t.seed, key.name)).Len() == 0 {
		delete(t.omitted, key.namespace)
	}
	if old, known = t.items[key]; known {
		delete(t.items, key)
		refund(t.account, t.sheet, key.namespace, old)
		t.sorted = nil
	}
	return old, known
}

// add keeps the fact of an object that the table lacks, if its namespace has room.
func (t *table[T]) add(key objectKey, item T) {
	if charge(t.account, t.sheet, key.namespace, item) {
		t.items[key], t.sorted = item, nil
	} else {
		t.omit(key)
	}
}

func (t *table[T]) omit(key objectKey) {
	if t.omitted[key.namespace] == nil {
		t.omitted[key.namespace] = sets.New[uint64]()
	}
	t.omitted[key.namespace].Insert(maphash.String(t.seed, key.name))
}

// list returns the items ordered by namespace and name.
func (t *table[T]) list() []T {
	if t.sorted == nil {
		t.sorted = make([]T, 0, len(t.items))
		for _, key := range slices.SortedFunc(maps.Keys(t.items), objectKey.compare) {
			t.sorted = append(t.sorted, t.items[key])
		}
	}
	return t.sorted
}

func (k objectKey) compare(other objectKey) int {
	if order := strings.Compare(k.namespace, other.namespace); order != 0 {
		return order
	}
	return strings.Compare(k.name, other.name)
}
