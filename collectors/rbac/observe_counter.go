package rbac

import (
	"context"
	"time"

	"github.com/blindspotexporter/blindspot-exporter/internal/facts"
	"github.com/blindspotexporter/blindspot-exporter/internal/finding"
	"github.com/blindspotexporter/blindspot-exporter/internal/parallel"
	"github.com/blindspotexporter/blindspot-exporter/internal/source"
	"github.com/blindspotexporter/blindspot-exporter/internal/source/apimetrics"
)

// counter follows the API servers' own count of refusals.
type counter struct {
	cluster      *source.Cluster
	loopDuration time.Duration
	increases    apimetrics.Increases

	latest facts.Sample
	err    error
	// total sums what it has grown by, and growths counts the samples in which it did.
	total   float64
	growths int
	streak  streak
}

func counterSource() finding.Source { return finding.InCluster("metrics", "") }

func (c *counter) sample(ctx context.Context, notBefore time.Time) {
	if c.latest, c.err = c.cluster.Metrics(ctx, notBefore); c.err != nil {
		return
	}
	if increase, ok := c.increases.Add(c.latest); ok && refusalsIn(increase.Counters) > 0 {
		c.total, c.growths = c.total+refusalsIn(increase.Counters), c.growths+1
		c.streak = c.streak.with(increase, c.loopDuration)
	}
}

func (c *counter) fact(now time.Time) facts.Fact[float64] {
	return facts.NewFact(c.total, facts.Read(counterSource(), now, c.err))
}

// blind reports whether the counter can say nothing.
func (c *counter) blind() bool {
	const firstMinorVersion = 28
	return c.err != nil || c.cluster.MinorVersion() < firstMinorVersion
}

func (c *counter) neverRefused() bool { return !c.blind() && refusalsIn(c.latest.Counters) == 0 }

// steady goes by the latest sample and not by the clock, since a slow read is no pause in the refusals.
func (c *counter) steady(config Config) bool {
	return c.err == nil && c.streak.steady(c.latest.At, config)
}

// watch samples until the streak is steady, or the counter has stood still for too long. It is for
// check, which has no later round. Unless there is a reason to be patient, it looks only once more.
func (c *counter) watch(ctx context.Context, config Config, patient bool) {
	glance, step, patience := config.LoopDuration/30, config.LoopDuration/12, config.LoopDuration/3
	started := c.latest.At
	for wait := glance - time.Since(started); parallel.Sleep(ctx, wait); wait = step {
		previous := c.latest
		c.sample(ctx, previous.At)
		if ctx.Err() != nil { // time is up, and the counter is not at fault
			c.latest, c.err = previous, nil
			return
		}
		stoodStill := c.latest.At.Sub(later(started, c.streak.last)) > patience || !patient && c.streak.growths == 0
		if c.err != nil || stoodStill || c.steady(config) {
			return
		}
	}
}
