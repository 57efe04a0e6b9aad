package objects

import (
	"context"
	"errors"

	"github.com/blindspotexporter/blindspot-exporter/internal/facts"
)

func withError[T any](fact facts.Fact[T]) (T, error) {
	var errs []error
	for _, reading := range fact.Readings {
		for _, gap := range reading.Gaps {
			errs = append(errs, &gap)
		}
	}
	return fact.Value, errors.Join(errs...)
}

// Read is Observe with its gaps as an error.
func (w *Watch[T]) Read(ctx context.Context) ([]T, error) { return withError(w.Observe(ctx)) }

// Read is Observe with its gaps as an error.
func (ws Watches[T]) Read(ctx context.Context) ([]T, error) { return withError(ws.Observe(ctx)) }

// Hooks is ObserveHooks with its gaps as an error.
func (c *Cache) Hooks(ctx context.Context) ([]facts.Hook, error) {
	return withError(c.ObserveHooks(ctx))
}

// Backends is ObserveBackends with its gaps as an error.
func (c *Cache) Backends(ctx context.Context, hooks []facts.Hook) (map[facts.Target]*facts.Backend, error) {
	return withError(c.ObserveBackends(ctx, hooks))
}
