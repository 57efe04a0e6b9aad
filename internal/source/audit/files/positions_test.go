package files

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/blindspotexporter/blindspot-exporter/internal/source/audit/input/inputtest"
)

// Never edit positions-version1.json: it is what users have on disk.
func TestStoredPositionsAreResumedOrSetAside(t *testing.T) {
	version1, err := os.ReadFile("testdata/positions-version1.json")
	if err != nil {
		t.Fatal(err)
	}
	for name, test := range map[string]struct{ stored, delivered, gap string }{
		"version 1":       {string(version1), "[1] 2", ""},
		"a newer release": {strings.Replace(string(version1), `"version":1`, `"version":2`, 1), "[1] [2]", "format version 2"},
		"damaged":         {string(version1[:30]), "[1] [2]", "set aside"},
	} {
		t.Run(name, func(t *testing.T) {
			path := filepath.Join(t.TempDir(), "position")
			if err := os.WriteFile(path, []byte(test.stored), 0o600); err != nil {
				t.Fatal(err)
			}
			var sink inputtest.Sink
			options := Options{Patterns: []string{"testdata/followed.log"}, PositionFile: path, Follow: true}
			err := New(options, &sink).Poll(t.Context())
			if got := sink.TakeIDs(); got != test.delivered || (err == nil) != (test.gap == "") || !strings.Contains(fmt.Sprint(err), test.gap) {
				t.Errorf("delivered %q, with %v", got, err)
			}
			aside, _ := filepath.Glob(path + ".set-aside-*")
			if kept, _ := os.ReadFile(strings.Join(aside, "")); (string(kept) == test.stored) != (test.gap != "") {
				t.Errorf("set aside as %v, holding %q", aside, kept)
			}
		})
	}
}
