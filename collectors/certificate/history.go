package certificate

import (
	"context"
	"errors"
	"strings"
	"sync"
	"time"

	"github.com/blindspotexporter/blindspot-exporter/internal/finding"
	"github.com/blindspotexporter/blindspot-exporter/internal/state"
)

// history compares items with what stood in their place before.
type history struct {
	// store is nil if baselines live only in memory.
	store state.Store
	lasts time.Duration

	baselines state.Baselines
	unsaved   bool
	// setAside reports a stored state that could not be used, for as long as a drift would have lasted.
	setAside      error
	setAsideUntil time.Time
}

func place(o finding.Object) string {
	return strings.Join([]string{o.Kind, o.Namespace, o.Name, o.Item}, "/")
}

// observe returns the drift findings.
func (h *history) observe(ctx context.Context, o observation, now time.Time) (findings []finding.Finding, gap error) {
	if err := h.load(ctx, now); err != nil {
		return nil, err
	}
	signed := sync.OnceValue(func() byIssuer { return indexByIssuer(o.tracked) })
	present := make(map[string]bool, len(o.tracked))
	for _, it := range o.tracked {
		key := place(it.Object)
		present[key] = true
		record := advance(h.baselines[key], identityOf(it, o.renewBy(it)), now, h.lasts)
		h.set(key, record)
		findings = append(findings, checkDrift(it, record, h.lasts, signed)...)
	}
	for key, record := range h.baselines {
		if !present[key] && !o.incomplete && record.Missing == 0 {
			record.Missing = now.Unix()
			h.set(key, record)
		}
	}
	if h.baselines.Prune(now) {
		h.unsaved = true
	}
	if now.After(h.setAsideUntil) {
		h.setAside = nil
	}
	return findings, errors.Join(h.setAside, h.save(ctx))
}

func (h *history) set(key string, record state.Record) {
	if h.baselines[key] != record {
		h.baselines[key], h.unsaved = record, true
	}
}

func (h *history) load(ctx context.Context, now time.Time) error {
	switch {
	case h.baselines != nil:
		return nil
	case h.store == nil:
		h.baselines = state.Baselines{}
		return nil
	}
	var err error
	if h.baselines, err = h.store.Load(ctx); h.baselines == nil {
		return err
	}
	h.setAside, h.setAsideUntil = err, now.Add(h.lasts)
	return nil
}

func (h *history) save(ctx context.Context) error {
	if h.store == nil {
		return &finding.Gap{Source: "state", Cause: finding.NotConfigured, Fix: "A CA that is replaced between two runs goes unseen. Pass --state.file or --state.configmap to keep baselines."}
	}
	err := h.store.Save(ctx, h.baselines, h.unsaved)
	h.unsaved = h.unsaved && err != nil
	return err
}

func (h *history) flush(ctx context.Context) error {
	if h.store == nil || h.baselines == nil {
		return nil
	}
	return h.store.Flush(ctx, h.baselines)
}
