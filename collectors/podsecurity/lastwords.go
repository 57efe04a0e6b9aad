package podsecurity

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/blindspotexporter/blindspot-exporter/internal/finding"
	"github.com/blindspotexporter/blindspot-exporter/internal/parallel"
	"github.com/blindspotexporter/blindspot-exporter/internal/source/kube"
	"github.com/blindspotexporter/blindspot-exporter/internal/text"
)

const (
	logsPerRound = 20
	logsAtOnce   = 4
)

// lastWords finds out what crashed containers said, reading each log once a restart.
type lastWords struct {
	enabled bool
	readLog func(ctx context.Context, pod *kube.Pod, container string) (string, error)
	known   map[containerID]heard
}

type containerID struct {
	namespace, pod, container string
	created                   int64
}

type heard struct {
	restarts int32
	silent   bool
	clues    []clue
	err      error
}

func (c *crash) id() containerID {
	return containerID{c.pod.Namespace, c.pod.Name, c.trouble.Container, c.pod.Created.Unix()}
}

// fill sets the clues of each crash, and returns the gaps.
func (l *lastWords) fill(ctx context.Context, crashes []*crash) error {
	reader := newClueReader()
	known := map[containerID]heard{}
	var pending, unread []*crash
	var names []string
	for _, c := range crashes {
		c.clues, c.silent = reader.read(c.trouble.TerminationMessage), strings.TrimSpace(c.trouble.TerminationMessage) == ""
		if len(c.clues) > 0 {
			continue
		}
		if !l.enabled {
			names = append(names, c.workload.Object(c.trouble.Container).String())
			continue
		}
		pending = append(pending, c)
		old, ok := l.known[c.id()]
		if ok {
			known[c.id()] = old
		}
		if !ok || old.restarts != c.trouble.Restarts || finding.IsGap(old.err, finding.Forbidden) {
			unread = append(unread, c)
		}
	}
	if len(names) > 0 {
		return &finding.Gap{Source: "pods/log", Cause: finding.Disabled, Fix: fmt.Sprintf(
			"Confined containers crash-loop, and only their logs can say why: %s. Pass --podsecurity.logs to read them.", text.List(names))}
	}

	unread = unread[:min(len(unread), logsPerRound)]
	for i, h := range parallel.Map(logsAtOnce, unread, func(c *crash) heard {
		tail, err := l.readLog(ctx, c.pod, c.trouble.Container)
		return heard{restarts: c.trouble.Restarts, silent: strings.TrimSpace(tail) == "", clues: reader.read(tail), err: err}
	}) {
		if old := known[unread[i].id()]; h.err != nil {
			h.clues = old.clues // a log that is gone does not mend the workload
		}
		known[unread[i].id()] = h
	}
	l.known = known

	var errs []error
	for _, c := range pending {
		h, ok := known[c.id()]
		if !ok {
			h.err = &finding.Gap{Source: "pods/log", Cause: finding.Throttled, Fix: fmt.Sprintf("Only %d logs are read in a round; later rounds read the rest.", logsPerRound)}
		}
		c.clues, c.silent, errs = h.clues, c.silent && (h.silent || !ok), append(errs, h.err)
	}
	return errors.Join(errs...)
}
