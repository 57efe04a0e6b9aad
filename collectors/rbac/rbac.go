// Package rbac finds who is refused by the API server, why, and the smallest fix.
package rbac

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/blindspotexporter/blindspot-exporter/collectors"
	"github.com/blindspotexporter/blindspot-exporter/internal/source/audit"
	"github.com/blindspotexporter/blindspot-exporter/internal/source/kube"
)

// Config tunes the collector.
type Config struct {
	// LoopDuration is how long refusals must go on to be a loop rather than a burst.
	LoopDuration time.Duration
	// MaxRequests bounds the distinct refused requests that are tracked.
	MaxRequests int
	// WholeLog judges each request at its own last refusal, however old, and not at the present.
	WholeLog bool
}

const (
	// retention is long enough to see a daily job fail four times.
	retention = 48 * time.Hour
	// listedFor is how long an isolated refusal stays a finding.
	listedFor       = time.Hour
	reviewsPerRound = 50
)

type collector struct {
	config  Config
	cluster *kube.Cluster
	audit   *audit.Stream
	tracker *tracker
}

// New returns the rbac collector.
func New(config Config, cluster *kube.Cluster, stream *audit.Stream) collectors.Collector {
	c := &collector{config: config, cluster: cluster, audit: stream, tracker: newTracker(config.MaxRequests, config.LoopDuration)}
	stream.Subscribe(func(e audit.Event) {
		if r, refused := classify(e); refused {
			c.tracker.add(r, e)
		}
	})
	return c
}

func (*collector) Name() string { return "rbac" }

func (c *collector) Collect(ctx context.Context, round *collectors.Round) {
	counts, err := c.audit.Read(ctx)
	if round.Usable(err) || counts.Events > 0 {
		round.Checked()
	}
	ping := c.cluster.Ping(ctx)
	if round.Usable(ping) {
		if p := c.readPolicy(ctx, round); p != nil {
			round.Checked()
			round.Report(checkBindings(p)...)
		}
	}

	var horizon time.Time
	if !c.config.WholeLog {
		horizon = round.Now.Add(-retention)
	}
	denials, overflow := c.tracker.snapshot(horizon)
	refusals := c.current(denials, round.Now)
	if ping == nil {
		round.Usable(c.review(ctx, refusals, round.Now))
	}
	if !c.config.WholeLog {
		refusals = slices.DeleteFunc(refusals, func(r refusal) bool { return r.nowAllowed })
	}
	round.Report(checkDenials(refusals)...)
	if c.audit.Configured() {
		measure(round.Samples, denials, overflow, counts)
	}
}

func (c *collector) readPolicy(ctx context.Context, round *collectors.Round) *policy {
	// Bindings first: a role is made before its binding, so it cannot seem to be missing.
	bindings, bindingsErr := c.cluster.Bindings.Read(ctx)
	roles, rolesErr := c.cluster.Roles.Read(ctx)
	if !round.Usable(errors.Join(bindingsErr, rolesErr)) {
		return nil
	}
	return &policy{roles: kube.Index(roles, func(r kube.Role) kube.Ref { return r.Ref }), bindings: bindings}
}

// current returns the denials that loop or are recent, loops first.
func (c *collector) current(denials []denial, now time.Time) []refusal {
	var loops, isolated []refusal
	for _, d := range denials {
		if c.config.WholeLog {
			now = d.last
		}
		r := refusal{denial: d, every: d.period(now, c.config.LoopDuration), nowAllowed: d.allowed.After(d.last)}
		if r.every > 0 {
			loops = append(loops, r)
		} else if now.Sub(d.last) < listedFor {
			isolated = append(isolated, r)
		}
	}
	return append(loops, isolated...)
}

// review asks the API server whether the first refusals would still be refused.
func (c *collector) review(ctx context.Context, refusals []refusal, now time.Time) error {
	budget := reviewsPerRound
	for i := range refusals {
		r := &refusals[i]
		if r.nowAllowed {
			continue
		}
		if budget--; budget < 0 {
			break
		}
		access := r.access
		access.Name = r.latest.Name
		allowed, err := c.cluster.Allowed(ctx, r.subject, r.latest.Groups, access)
		if err != nil {
			return err
		}
		if allowed {
			r.nowAllowed = true
			c.tracker.markAllowed(r.request, now)
		}
	}
	return nil
}
