package facts

import (
	"bytes"
	"cmp"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// Write is when a field was last written, at the latest, and by which field manager.
type Write struct {
	At      time.Time
	Manager string
}

// LastWrite looks for a field by the text of its key in managedFields.
func LastWrite(entries []metav1.ManagedFieldsEntry, field string) (last Write) {
	for _, entry := range entries {
		if entry.Time != nil && entry.FieldsV1 != nil && entry.Time.After(last.At) && bytes.Contains(entry.FieldsV1.GetRawBytes(), []byte(field)) {
			last = Write{entry.Time.Time, entry.Manager}
		}
	}
	return last
}

// SpecEdited returns when a writer of the object's spec last changed anything, or else when it was created.
func SpecEdited(o metav1.Object) time.Time {
	return cmp.Or(LastWrite(o.GetManagedFields(), `"f:spec"`).At, o.GetCreationTimestamp().Time)
}
