// Package metric holds the measurements of a round until they are scraped.
package metric

import (
	"regexp"
	"time"
)

// Family describes a metric.
type Family struct {
	Name    string
	Help    string
	Labels  []string
	Counter bool
}

// Sample is one series of a family, with label values in the family's order.
type Sample struct {
	Value  float64
	Labels []string
}

// Samples holds samples by family name, the most important first.
type Samples map[string][]Sample

// Add appends a sample.
func (s Samples) Add(name string, value float64, labels ...string) {
	s[name] = append(s[name], Sample{Value: value, Labels: labels})
}

// Bool is 1 for true and 0 for false.
func Bool(b bool) float64 {
	if b {
		return 1
	}
	return 0
}

// Timestamp is Unix time in seconds, and 0 for the zero time.
func Timestamp(t time.Time) float64 {
	if t.IsZero() {
		return 0
	}
	return float64(t.Unix())
}

// CopiedLabelNames returns the names under which object labels appear on series, as in kube-state-metrics.
func CopiedLabelNames(keys []string) []string {
	names := make([]string, len(keys))
	for i, key := range keys {
		names[i] = "label_" + regexp.MustCompile(`\W`).ReplaceAllString(key, "_")
	}
	return names
}
