package app

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/blindspotexporter/blindspot-exporter/collectors"
	"github.com/blindspotexporter/blindspot-exporter/internal/finding"
	"github.com/blindspotexporter/blindspot-exporter/internal/parallel"
	"github.com/blindspotexporter/blindspot-exporter/internal/report"
	"github.com/blindspotexporter/blindspot-exporter/internal/source/overlay"
)

// checker runs check.
type checker struct {
	config  *config
	streams Streams
	logger  *slog.Logger
	extra   []collectors.Collector
	files   files
}

// outcome is what one attempt has found. Trouble says why it could not check.
type outcome struct {
	finding.Summary
	code    int
	trouble error
}

func (c *checker) run(ctx context.Context) (int, error) {
	const longestPause = 5 * time.Second
	if err := c.config.validateCheck(); err != nil {
		return exitTrouble, err
	}
	var err error
	if c.files, err = c.config.readFiles(ctx, c.streams); err != nil {
		return exitTrouble, err
	}
	deadline, pause := time.Now().Add(c.config.once.wait), min(c.config.runner.Interval, longestPause)
	for {
		result, err := c.attempt(ctx)
		if err != nil {
			return exitTrouble, err
		}
		if result.code == exitClean || !time.Now().Before(deadline) || !parallel.Sleep(ctx, min(pause, time.Until(deadline))) {
			return result.code, cmp.Or(c.write(result), result.trouble)
		}
	}
}

// attempt starts from nothing, so that what an earlier one saw fail does not linger.
func (c *checker) attempt(ctx context.Context) (outcome, error) {
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	config := *c.config
	a, err := config.assemble(ctx, c.files, c.streams.In, c.logger, c.extra)
	if err != nil {
		return outcome{}, err
	}
	defer showProgress(ctx, c.streams.Err, func() string {
		return "Checking " + names(a.runner.Snapshot(), func(s collectors.Status) bool { return !s.Finished })
	})()
	snapshot := a.runner.RunOnce(ctx)
	if a.overlay != nil {
		if err := config.once.checkTarget(a.cluster.MinorVersion(), snapshot); err != nil {
			return outcome{}, err
		}
		a.overlay.Apply()
		snapshot = a.runner.RunOnce(ctx)
	}
	if ctx.Err() != nil {
		return outcome{}, errors.New("interrupted")
	}
	if config.stateFile != "" { // a ConfigMap's history is that of the instance that serves
		a.keeper.Save(ctx)
	}
	return c.conclude(c.summarise(snapshot.Summary, a.sources), snapshot), nil
}

// checkTarget refuses an upgrade that cannot be judged.
func (c *checkConfig) checkTarget(minor int, snapshot *collectors.Snapshot) error {
	switch {
	case c.target == 0 || blindCollectors(snapshot) != "":
		return nil
	case minor == 0:
		return errors.New("--target-version needs the cluster's own version. In a dump, that comes from its nodes")
	case int(c.target) < minor:
		return fmt.Errorf("--target-version=%s is older than the cluster, which runs 1.%d", &c.target, minor)
	}
	return nil
}

// summarise narrows the runner's summary to what was asked for.
func (c *checker) summarise(summary finding.Summary, s sources) finding.Summary {
	summary.Findings = slices.Clone(summary.Findings)
	if len(c.config.once.from) > 0 {
		summary.Dump = &c.files.dump.Dump
	}
	if s.overlay != nil {
		summary = c.asPlan(summary, s.overlay)
	}
	if s.scope != nil {
		elsewhere := func(f finding.Finding) bool { return !s.scope.Concerns(f) }
		summary.Findings = slices.DeleteFunc(summary.Findings, elsewhere)
		summary.Silenced, summary.Ended = slices.DeleteFunc(slices.Clone(summary.Silenced), elsewhere), nil
	}
	if c.files.baseline != nil {
		summary = c.files.baseline.Apply(summary)
	}
	return summary
}

func (c *checker) asPlan(summary finding.Summary, plan *overlay.Overlay) finding.Summary {
	summary.Plan, summary.Ended = &finding.Plan{Objects: c.files.manifests.Count()}, nil
	if target := c.config.once.target; target > 0 {
		summary.Plan.TargetVersion = target.String()
	}
	for i := range summary.Findings {
		f := &summary.Findings[i]
		f.Location, f.Story = plan.Locate(*f), finding.Story{}
	}
	// Traffic, logs and stored state say nothing of a change that is not made.
	summary.Unchecked = slices.DeleteFunc(slices.Clone(summary.Unchecked), func(u finding.Unchecked) bool {
		return u.Chosen() && slices.Contains([]string{"audit", "state", "apiserver-metrics", "pods/log", "pods/proxy", "service-routing", "events"}, u.Source)
	})
	return summary
}

func (c *checker) conclude(summary finding.Summary, snapshot *collectors.Snapshot) outcome {
	threshold := c.config.once.failOn
	blind, failed := blindCollectors(snapshot), failedSources(summary.Unchecked)
	switch {
	case blind != "":
		return outcome{summary, exitTrouble, fmt.Errorf("nothing could be checked by: %s. Close the gaps listed as unchecked, or pass --no-collector.NAME", blind)}
	case slices.ContainsFunc(summary.Findings, threshold.ReachedBy):
		return outcome{summary, exitFindings, nil}
	case failed != "":
		return outcome{summary, exitTrouble, fmt.Errorf("nothing was found, but these sources failed: %s. See what is listed as unchecked", failed)}
	case threshold.Gaps && len(summary.Unchecked) > 0:
		return outcome{summary, exitFindings, nil}
	}
	return outcome{summary, exitClean, nil}
}

func (c *checker) write(result outcome) error {
	out := c.streams.Out
	switch c.config.once.output {
	case "json":
		return report.JSON(out, result.Summary)
	case "markdown":
		return report.Markdown(out, result.Summary)
	case "junit":
		return report.JUnit(out, result.Summary, c.config.once.failOn, result.trouble)
	}
	const widest = 110
	width := terminalWidth(out)
	return report.Text(out, result.Summary, report.Style{Colour: width > 0 && os.Getenv("NO_COLOR") == "", Width: min(width, widest)})
}

func blindCollectors(snapshot *collectors.Snapshot) string {
	return names(snapshot, func(s collectors.Status) bool { return !s.Success && !s.Stale })
}

func failedSources(unchecked []finding.Unchecked) string {
	failed := sets.New[string]()
	for _, gap := range unchecked {
		if gap.Failure() {
			failed.Insert(gap.Source)
		}
	}
	return strings.Join(sets.List(failed), ", ")
}

func names(snapshot *collectors.Snapshot, keep func(collectors.Status) bool) string {
	var kept []string
	for _, status := range snapshot.Collectors {
		if keep(status) {
			kept = append(kept, status.Name)
		}
	}
	return strings.Join(kept, ", ")
}
