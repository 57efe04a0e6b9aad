package main

import (
	"bytes"
	"os"
	"regexp"
	"slices"
	"testing"

	"github.com/grafana/grafana-foundation-sdk/go/cog/plugins"
	"github.com/grafana/grafana-foundation-sdk/go/dashboard"

	"github.com/blindspotexporter/blindspot-exporter/internal/app"
	"github.com/blindspotexporter/blindspot-exporter/internal/metric"
)

func TestDashboardsAreCurrentAndValid(t *testing.T) {
	plugins.RegisterDefaultPlugins()
	files, err := generated()
	if err != nil {
		t.Fatal(err)
	}
	families := app.Metrics()
	for path, want := range files {
		stored, _ := os.ReadFile("../../" + path)
		if !bytes.Equal(stored, want) {
			t.Errorf("%s is out of date; run make generate", path)
		}
		var parsed dashboard.Dashboard
		// On success, the SDK returns an empty list of errors rather than nil.
		if err := parsed.UnmarshalJSONStrict(stored); err != nil && err.Error() != "" || parsed.Validate() != nil {
			t.Errorf("%s: %v, %v", path, err, parsed.Validate())
		}
		for _, name := range regexp.MustCompile(`blindspot_\w+`).FindAllString(string(stored), -1) {
			if !slices.ContainsFunc(families, func(f metric.Family) bool { return f.Name == name }) {
				t.Errorf("%s queries %s, which is not exported", path, name)
			}
		}
	}
}
