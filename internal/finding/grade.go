package finding

// Grade says how far evidence can be trusted.
type Grade string

// Grades.
const (
	// Measured evidence is the exporter's own, or is written only by the control plane or a kubelet.
	Measured Grade = "measured"
	// Hearsay is text that a tenant can write: Events, logs, termination messages and annotations.
	Hearsay Grade = "hearsay"
)

// Heard describes the hearsay that a verdict needs. The zero value is none.
type Heard struct {
	// In is the namespace where it was written.
	In string
	// Corroborated says that the breakage itself is measured, and the hearsay only explains it.
	Corroborated bool
}

// Confine grades a finding, and holds hearsay to what it may do: it speaks only for its
// own namespace, and alone it is at most a warning. It reports false if nothing is left.
func Confine(f Finding) (Finding, bool) {
	if f.Heard.In == "" {
		f.Grade = Measured
		return f, true
	}
	f.Grade = Hearsay
	if f.Severity == Critical && !f.Heard.Corroborated {
		f.Severity = Warning
	}
	return f, f.Namespace == f.Heard.In
}

// raisesAnother reports whether folding would let a tenant raise the severity of a finding outside their namespace.
func raisesAnother(symptom, cause *Finding) bool {
	fromOutside := symptom.Heard.In != "" && symptom.Heard.In != cause.Namespace ||
		symptom.Local && symptom.Namespace != cause.Namespace
	return fromOutside && symptom.Severity.Compare(cause.Severity) < 0
}
