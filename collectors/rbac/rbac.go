// Package rbac finds who is refused by the API server, why, and the smallest fix.
package rbac

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/blindspotexporter/blindspot-exporter/collectors"
	"github.com/blindspotexporter/blindspot-exporter/internal/facts"
	"github.com/blindspotexporter/blindspot-exporter/internal/finding"
	"github.com/blindspotexporter/blindspot-exporter/internal/source"
	"github.com/blindspotexporter/blindspot-exporter/internal/source/apimetrics"
	"github.com/blindspotexporter/blindspot-exporter/internal/source/audit"
	"github.com/blindspotexporter/blindspot-exporter/internal/source/objects"
	"github.com/blindspotexporter/blindspot-exporter/internal/text"
)

// Config tunes the collector.
type Config struct {
	// LoopDuration is how long refusals must go on to be a loop rather than a burst.
	LoopDuration time.Duration
	// MaxRequests bounds the distinct refused requests that are tracked.
	MaxRequests int
	// WholeLog judges each request at its own last refusal, however old, and not at the present.
	WholeLog bool
	// Needs are rights that must hold, as --rbac.need takes them.
	Needs     []string
	UserNames UserNames
	// Interval is the time between rounds.
	Interval time.Duration
	// AuditOnly leaves broken bindings and the API server's counters to another instance, and needs no right to pods or metrics.
	AuditOnly bool
}

const (
	// retention is long enough to see a daily job fail four times.
	retention = 48 * time.Hour
	// listedFor is how long an isolated refusal stays a finding.
	listedFor       = time.Hour
	reviewsPerRound = 50
)

type collector struct {
	config     Config
	cluster    *source.Cluster
	audit      *audit.Stream
	events     *objects.Watch[facts.Event]
	classifier classifier
	tracker    *tracker
	needs      []need
	increases  apimetrics.Increases
	roles      roleHistory
	// refusals sums what the API servers' own counters have grown by.
	refusals float64
}

// New returns the rbac collector, or says what is wrong with the configuration.
func New(config Config, cluster *source.Cluster, stream *audit.Stream) (collectors.Collector, error) {
	c := &collector{
		config: config, cluster: cluster, audit: stream, events: cluster.WatchEvents("forbidden"), classifier: newClassifier(),
		tracker: newTracker(config.MaxRequests, config.LoopDuration), increases: apimetrics.Increases{MaxAge: 20 * config.Interval},
	}
	for _, spec := range config.Needs {
		n, err := parseNeed(spec)
		if err != nil {
			return nil, err
		}
		c.needs = append(c.needs, n)
	}
	stream.Subscribe(func(e facts.AuditEvent) {
		if r, refused := c.classifier.classify(e); refused {
			c.tracker.add(r, e)
		}
	})
	return c, nil
}

func (*collector) Name() string { return "rbac" }

func (c *collector) Collect(ctx context.Context, round *collectors.Round) {
	counts, err := c.audit.Read(ctx)
	if round.Usable(err) || counts.Events > 0 {
		round.Checked()
	}
	var horizon time.Time
	if !c.config.WholeLog {
		horizon = round.Now.Add(-retention)
	}
	denials, overflow := c.tracker.snapshot(horizon)
	if c.audit.Configured() {
		c.measure(round.Samples, denials, overflow, counts, round.Now)
	}
	if c.config.WholeLog {
		c.reportLosses(round, counts, overflow)
	}
	refusals := c.current(denials, round.Now)

	var p *policy
	ping := c.cluster.Ping(ctx)
	if round.Usable(ping) {
		p = c.readPolicy(ctx, round)
	}
	if ping == nil {
		if !c.audit.Configured() {
			events, err := c.events.Read(ctx)
			round.Usable(err)
			refusals = c.quotedRefusals(events, round.Now)
		}
		round.Usable(c.review(ctx, refusals, p, round.Now))
		c.checkNeeds(ctx, round, p)
		c.measureAPIServer(ctx, round)
	}
	if !c.config.WholeLog {
		refusals = slices.DeleteFunc(refusals, func(r refusal) bool { return r.nowAllowed })
	}
	findings := checkDenials(refusals, p, c.config.UserNames)
	round.Report(findings...)
	if p != nil && !c.config.AuditOnly {
		round.Checked()
		round.Report(checkBindings(p, c.runningAccounts(ctx, round, findings), c.config.UserNames)...)
	}
}

// reportLosses says in a one-off report what `serve` says in its metrics.
func (c *collector) reportLosses(round *collectors.Round, counts facts.AuditCounts, overflow int) {
	if counts.Bad > 0 && counts.Events > 0 {
		round.Skip(finding.Gap{Source: "audit", Cause: finding.BadRecords, Fix: fmt.Sprintf("Skipped %s, cut off or not JSON, beside %s.", text.Count(counts.Bad, "bad record"), text.Count(counts.Events, "event"))})
	}
	if overflow > 0 {
		round.Skip(finding.Gap{Source: "audit", Cause: finding.Overflow, Fix: fmt.Sprintf("%s not listed. Raise --rbac.max-requests.", text.Count(overflow, "one-off refusal"))})
	}
}

func (c *collector) readPolicy(ctx context.Context, round *collectors.Round) *policy {
	// Bindings first: a role is made before its binding, so it cannot seem to be missing.
	bindings, bindingsErr := c.cluster.Bindings.Read(ctx)
	roles, rolesErr := c.cluster.Roles.Read(ctx)
	if !round.Usable(errors.Join(bindingsErr, rolesErr)) {
		return nil
	}
	p := newPolicy(roles, bindings)
	p.losses = c.roles.advance(p.roles, round.Now)
	return p
}

// runningAccounts returns whether an account has pods and no loop of its own to report. Pods are watched only once it is asked.
func (c *collector) runningAccounts(ctx context.Context, round *collectors.Round, reported []finding.Finding) func(finding.Object) bool {
	running := sync.OnceValue(func() map[finding.Object]bool {
		pods, err := c.cluster.Pods.Read(ctx)
		round.Usable(err)
		accounts := map[finding.Object]bool{}
		for _, pod := range pods {
			accounts[finding.Object{Kind: "ServiceAccount", Namespace: pod.Namespace, Name: pod.ServiceAccount}] = true
		}
		for _, f := range reported {
			if f.Reason == finding.RBACDenialLoop {
				delete(accounts, f.Object)
			}
		}
		return accounts
	})
	return func(account finding.Object) bool { return running()[account] }
}

func (c *collector) checkNeeds(ctx context.Context, round *collectors.Round, p *policy) {
	for _, n := range c.needs {
		allowed, err := c.cluster.Allowed(ctx, n.user, groupsOf(n.user, nil), n.access)
		if !round.Fresh(err) {
			return
		}
		round.Checked()
		if !allowed {
			round.Report(checkNeed(n, p, c.config.UserNames))
		}
	}
}
