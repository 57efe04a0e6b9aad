package app

import (
	"context"
	"log/slog"
	"slices"

	"github.com/alecthomas/kingpin/v2"

	"github.com/blindspotexporter/blindspot-exporter/collectors"
	"github.com/blindspotexporter/blindspot-exporter/internal/metric"
)

// Flags describes every flag, for the reference.
func Flags() []*kingpin.FlagModel {
	commandLine, _ := newCommandLine(program)
	model := commandLine.Model()
	flags := model.Flags
	for _, command := range model.Commands {
		flags = append(flags, command.Flags...)
	}
	return slices.DeleteFunc(flags, func(f *kingpin.FlagModel) bool { return f.Hidden || f.Name == "help" })
}

// Metrics describes every metric family, for the reference. It contacts nothing.
func Metrics() []metric.Family {
	commandLine, c := newCommandLine(program)
	kingpin.MustParse(commandLine.Parse([]string{"--no-cluster", "--metadata.provider=gcp", "--metadata.endpoint=http://127.0.0.1"}))
	sources, _ := c.sources(context.Background(), files{}, nil, slog.New(slog.DiscardHandler))
	families := collectors.Metrics(nil)
	for _, d := range definitions() {
		collector, err := d.build(c, sources)
		if err != nil {
			panic(err)
		}
		families = append(families, collector.Metrics()...)
	}
	return families
}
