package facts

import (
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// Withheld stands for a value that was taken out of a dump. It is neither empty nor damaged.
const Withheld = "(withheld)"

// IsWithheld reports whether a value is Withheld.
func IsWithheld(value []byte) bool { return string(value) == Withheld }

// PlannedVersion is the resourceVersion of an object that is only in manifests so far.
const PlannedVersion = "planned"

func isPlanned(o metav1.Object) bool { return o.GetResourceVersion() == PlannedVersion }

// Capture is when a dump was taken. Collecting one may last many minutes.
type Capture struct{ From, Until time.Time }

// StoredChain is a serving certificate in a Secret. It stands for what a server presents where that cannot be asked.
type StoredChain struct {
	Secret  Ref
	PEM     []byte
	Planned bool
}
