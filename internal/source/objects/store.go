// Package objects keeps the facts of a cluster's objects, wherever those come from.
package objects

import (
	"context"

	"k8s.io/apimachinery/pkg/runtime"

	"github.com/blindspotexporter/blindspot-exporter/internal/facts"
	"github.com/blindspotexporter/blindspot-exporter/internal/finding"
)

// Store is where objects come from: an API server, or YAML.
type Store interface {
	// Mirror keeps the sink equal to the resource until the context ends. It does not wait for that.
	Mirror(ctx context.Context, resource facts.Resource, sink Sink)
}

// Sink takes the objects of one resource, and keeps none of them whole.
type Sink interface {
	// Replace calls list, which adds every object. If that fails, the old ones stay.
	Replace(list func(add func(runtime.Object)) error) error
	// Update applies one change, after a Replace.
	Update(object runtime.Object, exists bool)
	// SetGap says why the objects are out of date, or with nil that they are current again.
	SetGap(*finding.Gap)
	// Forget drops objects that can no longer be refreshed.
	Forget(*finding.Gap)
}
