package podsecurity

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/blindspotexporter/blindspot-exporter/internal/facts"
	"github.com/blindspotexporter/blindspot-exporter/internal/finding"
	"github.com/blindspotexporter/blindspot-exporter/internal/parallel"
	"github.com/blindspotexporter/blindspot-exporter/internal/text"
)

const (
	logsPerRound = 20
	logsAtOnce   = 4
)

// logReader finds out what crashed containers logged, reading each run's log once.
type logReader struct {
	enabled bool
	readLog func(context.Context, *facts.Pod, facts.Trouble) (string, error)
	known   map[crashKey]logResult
}

// crashKey is the same for all pods of one template, so that a finding outlasts any one of them.
type crashKey struct {
	container finding.Object
	template  facts.Template
}

// run is one start of a container.
type run struct {
	pod      string
	created  int64
	restarts int32
}

type logResult struct {
	run   run
	empty bool
	clues []clue
	err   error
}

func (c *crash) key() crashKey { return crashKey{c.unit.Object(c.trouble.Container), c.pod.Template} }
func (c *crash) run() run      { return run{c.pod.Name, c.pod.Created.Unix(), c.trouble.Restarts} }

// fill sets the clues of the crashes whose status gives none, and returns the gaps.
func (l *logReader) fill(ctx context.Context, crashes []*crash) error {
	known := map[crashKey]logResult{}
	var pending, unread, failed []*crash
	var names []string
	for _, c := range crashes {
		if len(c.clues) > 0 || !c.trouble.Crashed {
			continue
		}
		pending, names = append(pending, c), append(names, c.key().container.String())
		old, ok := l.known[c.key()]
		if ok {
			known[c.key()] = old
		}
		if old.err != nil {
			failed = append(failed, c)
		} else if !ok || old.run != c.run() {
			unread = append(unread, c)
		}
	}
	if len(pending) > 0 && !l.enabled {
		return &finding.Gap{Source: "pods/log", Cause: finding.Disabled, Fix: fmt.Sprintf(
			"Confined containers crash, and only their logs can say why: %s. Pass --podsecurity.logs, or set the chart's logs.enabled.", text.List(names))}
	}

	unread = append(unread, failed...) // last, so that one dead kubelet cannot use up every round
	unread = unread[:min(len(unread), logsPerRound)]
	for i, result := range parallel.Map(logsAtOnce, unread, func(c *crash) logResult {
		tail, err := l.readLog(ctx, c.pod, c.trouble)
		return logResult{run: c.run(), empty: strings.TrimSpace(tail) == "", clues: readClues(tail), err: err}
	}) {
		// A log that is gone, or not yet written, does not mend the workload.
		if old, ok := known[unread[i].key()]; ok && result.empty {
			result.clues, result.empty = old.clues, old.empty
		}
		known[unread[i].key()] = result
	}
	l.known = known

	var errs []error
	for _, c := range pending {
		result, ok := known[c.key()]
		if !ok {
			result.empty = true
			result.err = &finding.Gap{Source: "pods/log", Cause: finding.Throttled, Fix: fmt.Sprintf("Only %d logs are read in a round; later rounds read the rest.", logsPerRound)}
		}
		c.clues, c.silent, errs = result.clues, c.silent && result.empty, append(errs, result.err)
	}
	return errors.Join(errs...)
}
