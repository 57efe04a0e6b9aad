// Blindspot-exporter finds the Kubernetes failures that leave everything green,
// names the cause and gives the fix.
package main

import (
	"context"
	"os"
	"os/signal"
	"syscall"

	"github.com/blindspotexporter/blindspot-exporter/internal/app"
)

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(ctx, stop) // a second signal ends the process at once
	os.Exit(app.Run(ctx, os.Args, app.Streams{In: os.Stdin, Out: os.Stdout, Err: os.Stderr}))
}
