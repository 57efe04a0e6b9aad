package facts

import (
	"reflect"
	"time"
)

// Sharer is a fact that holds parts in common with others, such as the CAs of a bundle.
type Sharer interface {
	// Size calls shared for each such part, and returns the bytes of the rest.
	Size(shared func(id string, bytes int)) int
}

// Size estimates the memory that a fact holds, apart from what it reports to shared.
func Size[T any](fact T, shared func(id string, bytes int)) int {
	if sharer, ok := any(fact).(Sharer); ok {
		return sharer.Size(shared)
	}
	return heldBy(reflect.ValueOf(&fact))
}

// heldBy adds up what a value points to. Facts have no cycles.
func heldBy(v reflect.Value) (bytes int) {
	switch v.Kind() { //nolint:exhaustive // the other kinds point to nothing
	case reflect.String:
		return v.Len()
	case reflect.Pointer, reflect.Interface:
		if !v.IsNil() && v.Type() != reflect.TypeFor[*time.Location]() {
			return sizeOf(v.Elem())
		}
	case reflect.Slice:
		if v.Type().Elem().Kind() == reflect.Uint8 {
			return v.Len()
		}
		for i := range v.Len() {
			bytes += sizeOf(v.Index(i))
		}
	case reflect.Map:
		for entry := v.MapRange(); entry.Next(); {
			bytes += 2 * (sizeOf(entry.Key()) + sizeOf(entry.Value())) // a map is about half empty
		}
	case reflect.Struct:
		for i := range v.NumField() {
			bytes += heldBy(v.Field(i))
		}
	}
	return bytes
}

func sizeOf(v reflect.Value) int { return int(v.Type().Size()) + heldBy(v) }
