package app

import (
	"os"
	"strings"
	"testing"
)

func TestUnstampedVersion(t *testing.T) {
	const unfilled, fallback = "$Format:%(describe)$", sourceVersion + "+source"
	for name, test := range map[string]struct{ archive, module, want string }{
		"go install of a tag":              {unfilled, "v1.2.3-rc.1", "1.2.3-rc.1"},
		"an edited checkout":               {unfilled, "v1.2.4-0.20260102030405-0123456789ab+dirty", "1.2.4-0.20260102030405-0123456789ab+dirty"},
		"an archive":                       {"v1.2.3", "(devel)", "1.2.3"},
		"an archive in another repository": {"v1.2.3", "v0.9.0", "1.2.3"},
		"an archive before any tag":        {"", "(devel)", fallback},
		"an archive by an old git":         {"%(describe:tags=true)", "(devel)", fallback},
		"a copy of the files":              {unfilled, "(devel)", fallback},
		"no module information":            {unfilled, "", fallback},
	} {
		if got := unstampedVersion(test.archive, test.module); got != test.want {
			t.Errorf("%s: got %q, want %q", name, got, test.want)
		}
	}
}

func TestSourceVersionIsTheCharts(t *testing.T) {
	chart, err := os.ReadFile("../../deploy/chart/Chart.yaml")
	if err != nil {
		t.Fatal(err)
	}
	if !strings.Contains(string(chart), "\nappVersion: "+sourceVersion+"\n") {
		t.Errorf("sourceVersion is %s, but the chart has:\n%s", sourceVersion, chart)
	}
}
