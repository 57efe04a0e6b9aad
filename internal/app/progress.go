package app

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"os"
	"sync"
	"time"

	"golang.org/x/term"

	"github.com/blindspotexporter/blindspot-exporter/internal/parallel"
)

// terminalWidth is 0 for anything but a terminal that takes escape codes.
func terminalWidth(w io.Writer) int {
	file, ok := w.(*os.File)
	if !ok || !term.IsTerminal(int(file.Fd())) || os.Getenv("TERM") == "dumb" {
		return 0
	}
	width, _, _ := term.GetSize(int(file.Fd()))
	return cmp.Or(width, 80)
}

// showProgress keeps one line on a terminal that says what is going on.
func showProgress(ctx context.Context, w io.Writer, doing func() string) (stop func()) {
	const eraseLine = "\r\x1b[K"
	if terminalWidth(w) == 0 {
		return func() {}
	}
	ctx, cancel := context.WithCancel(ctx)
	var drawing sync.WaitGroup
	drawing.Go(func() {
		for started := time.Now(); parallel.Sleep(ctx, 200*time.Millisecond); {
			fmt.Fprintf(w, "%s%s (%s)", eraseLine, doing(), time.Since(started).Round(time.Second))
		}
		fmt.Fprint(w, eraseLine)
	})
	return func() {
		cancel()
		drawing.Wait()
	}
}
