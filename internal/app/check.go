package app

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"sync"
	"time"

	"golang.org/x/term"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/blindspotexporter/blindspot-exporter/collectors"
	"github.com/blindspotexporter/blindspot-exporter/internal/finding"
	"github.com/blindspotexporter/blindspot-exporter/internal/parallel"
	"github.com/blindspotexporter/blindspot-exporter/internal/report"
)

func check(ctx context.Context, runner *collectors.Runner, output string, streams Streams) (int, error) {
	stopProgress := showProgress(ctx, runner, streams.Err)
	snapshot := runner.RunOnce(ctx)
	stopProgress()
	if ctx.Err() != nil {
		return exitTrouble, errors.New("interrupted")
	}

	var err error
	if output == "json" {
		err = report.JSON(streams.Out, snapshot.Summary)
	} else {
		const widest = 110
		width := terminalWidth(streams.Out)
		err = report.Text(streams.Out, snapshot.Summary, report.Style{Colour: width > 0 && os.Getenv("NO_COLOR") == "", Width: min(width, widest)})
	}
	blind := names(snapshot, func(s collectors.Status) bool { return !s.Success && !s.Stale })
	switch {
	case err != nil:
		return exitTrouble, err
	case blind != "":
		return exitTrouble, fmt.Errorf("nothing could be checked by: %s. Close the gaps listed as unchecked, or pass --no-collector.NAME", blind)
	case snapshot.Count(finding.Info) < len(snapshot.Findings):
		return exitFindings, nil
	}
	if failed := failedSources(snapshot.Unchecked); failed != "" {
		return exitTrouble, fmt.Errorf("nothing was found, but these sources failed: %s. See what is listed as unchecked", failed)
	}
	return exitClean, nil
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

// terminalWidth is 0 for anything but a terminal that takes escape codes.
func terminalWidth(w io.Writer) int {
	file, ok := w.(*os.File)
	if !ok || !term.IsTerminal(int(file.Fd())) || os.Getenv("TERM") == "dumb" {
		return 0
	}
	width, _, _ := term.GetSize(int(file.Fd()))
	return cmp.Or(width, 80)
}

// showProgress keeps one line on a terminal that names the collectors still at work.
func showProgress(ctx context.Context, runner *collectors.Runner, w io.Writer) (stop func()) {
	const eraseLine = "\r\x1b[K"
	if terminalWidth(w) == 0 {
		return func() {}
	}
	ctx, cancel := context.WithCancel(ctx)
	var drawing sync.WaitGroup
	drawing.Go(func() {
		for started := time.Now(); parallel.Sleep(ctx, 200*time.Millisecond); {
			waiting := names(runner.Snapshot(), func(s collectors.Status) bool { return !s.Finished })
			fmt.Fprintf(w, "%sChecking %s (%s)", eraseLine, waiting, time.Since(started).Round(time.Second))
		}
		fmt.Fprint(w, eraseLine)
	})
	return func() {
		cancel()
		drawing.Wait()
	}
}
