package certificate

import (
	"cmp"
	"fmt"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/blindspotexporter/blindspot-exporter/internal/facts"
	"github.com/blindspotexporter/blindspot-exporter/internal/text"
)

// longestQuote bounds what is kept of a controller's message.
const longestQuote = 500

// condition is one condition of an object. The zero value is one that is absent.
type condition struct {
	name, reason, message string
	status                metav1.ConditionStatus
	since                 time.Time
	// outdated says that it was written for an earlier spec.
	outdated bool
}

func conditionOf(o metav1.Object, conditions []metav1.Condition, name string) condition {
	c := meta.FindStatusCondition(conditions, name)
	if c == nil {
		return condition{}
	}
	return condition{
		name: name, reason: text.Shorten(c.Reason, longestQuote), message: text.Shorten(c.Message, longestQuote),
		status: c.Status, since: cmp.Or(c.LastTransitionTime.Time, o.GetCreationTimestamp().Time),
		outdated: c.ObservedGeneration > 0 && c.ObservedGeneration < o.GetGeneration(),
	}
}

func (c condition) exists() bool  { return c.name != "" }
func (c condition) isTrue() bool  { return c.status == metav1.ConditionTrue }
func (c condition) isFalse() bool { return c.status == metav1.ConditionFalse }

// String returns `Ready=False (Reason: "message")`.
func (c condition) String() string {
	s := c.name + "=" + string(c.status)
	switch {
	case c.message != "" && c.reason != "":
		return fmt.Sprintf("%s (%s: %q)", s, c.reason, c.message)
	case c.message+c.reason != "":
		return fmt.Sprintf("%s (%q)", s, c.message+c.reason)
	}
	return s
}

func refTo(kind string, o metav1.Object) facts.Ref {
	return facts.Ref{Kind: kind, Namespace: o.GetNamespace(), Name: o.GetName()}
}

func secretRef(namespace, name string) facts.Ref {
	return facts.Ref{Kind: secretKind, Namespace: namespace, Name: name}
}

// named returns "Kind namespace/name".
func named(ref facts.Ref) string { return ref.Object("").String() }
