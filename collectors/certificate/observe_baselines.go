package certificate

import (
	"context"
	"errors"
	"time"

	"github.com/blindspotexporter/blindspot-exporter/internal/facts"
	"github.com/blindspotexporter/blindspot-exporter/internal/finding"
	"github.com/blindspotexporter/blindspot-exporter/internal/state"
)

// baselineKeeper remembers what each object held before, and stores that.
type baselineKeeper struct {
	// store is nil if baselines live only in memory.
	store   state.Store
	records state.Baselines
	unsaved bool
	// setAside reports a stored state that could not be used, for as long as a drift would have lasted.
	setAside      error
	setAsideUntil time.Time
}

// update advances the baselines to what was observed, saves them, and returns the drifts among them.
func (k *baselineKeeper) update(ctx context.Context, o observation) (drifts []drift, readings facts.Readings) {
	stateSource := finding.Source{Name: "state"}
	if err := k.load(ctx, o.now.Add(o.config.DriftDuration)); err != nil {
		return nil, facts.Readings{facts.Read(stateSource, o.now, err)}
	}
	present := make(map[string]bool, len(o.tracked))
	for _, it := range o.tracked {
		key := baselineKey(it.Object)
		present[key] = true
		record := advance(k.records[key], identityOf(it, o.renewBy(it)), o.now, o.config.DriftDuration)
		k.set(key, record)
		if record.Drift != nil {
			drifts = append(drifts, drift{it, record.Drift})
		}
	}
	for _, object := range o.unread {
		present[baselineKey(object)] = true
	}
	for key, record := range k.records {
		if !present[key] && record.Missing == 0 && !o.lost.covers(sourceOfBaseline(key)) {
			record.Missing = o.now.Unix()
			k.set(key, record)
		}
	}
	if k.records.Prune(o.now) {
		k.unsaved = true
	}
	if o.now.After(k.setAsideUntil) {
		k.setAside = nil
	}
	return drifts, facts.Readings{facts.ReadPart(stateSource, o.now, errors.Join(k.setAside, k.save(ctx)))}
}

func (k *baselineKeeper) set(key string, record state.Record) {
	if k.records[key] != record {
		k.records[key], k.unsaved = record, true
	}
}

// load reads the store once. If that sets its state aside, the gap is reported until the given time.
func (k *baselineKeeper) load(ctx context.Context, reportUntil time.Time) error {
	switch {
	case k.records != nil:
		return nil
	case k.store == nil:
		k.records = state.Baselines{}
		return nil
	}
	var err error
	if k.records, err = k.store.Load(ctx); k.records == nil {
		return err
	}
	k.setAside, k.setAsideUntil = err, reportUntil
	return nil
}

func (k *baselineKeeper) save(ctx context.Context) error {
	if k.store == nil {
		return &finding.Gap{
			Source: "state", Cause: finding.NotConfigured,
			Fix: "A CA that is replaced between two runs goes unseen. " +
				"Pass --state.file or --state.configmap to keep baselines, as the chart always does.",
		}
	}
	err := k.store.Save(ctx, k.records, k.unsaved)
	k.unsaved = k.unsaved && err != nil
	return err
}

// flush writes the baselines that the store has held back.
func (k *baselineKeeper) flush(ctx context.Context) error {
	if k.store == nil || k.records == nil {
		return nil
	}
	return k.store.Flush(ctx, k.records)
}
