package files

import (
	"errors"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/blindspotexporter/blindspot-exporter/internal/facts"
	"github.com/blindspotexporter/blindspot-exporter/internal/finding"
	"github.com/blindspotexporter/blindspot-exporter/internal/source/audit/audittest"
	"github.com/blindspotexporter/blindspot-exporter/internal/source/audit/input/inputtest"
)

func TestFileIsFollowedThroughRotationAndRestart(t *testing.T) {
	folder := t.TempDir()
	path := filepath.Join(folder, "audit.log")
	options := Options{Patterns: []string{path}, PositionFile: filepath.Join(folder, "position"), Follow: true}
	write := func(name, content string) error {
		file, err := os.OpenFile(name, os.O_APPEND|os.O_CREATE|os.O_WRONLY, 0o600)
		if err != nil {
			return err
		}
		_, err = file.WriteString(content)
		// The kernel stamps files by a coarse clock, and these steps take no time.
		return errors.Join(err, file.Close(), os.Chtimes(name, time.Time{}, time.Now()))
	}
	log := func(id int) error { return write(path, audittest.Line(id+100, 200)+"\n"+audittest.Line(id, 403)+"\n") }
	content := func(name string) string {
		data, _ := os.ReadFile(name)
		return string(data)
	}
	backup := filepath.Join(folder, "audit-2024-05-06T07-08-09.000.log")
	_ = write(path+".9", audittest.Line(99, 403))
	var sink inputtest.Sink
	files := New(options, &sink)
	step := func(name, want string, errs ...error) {
		t.Helper()
		if err := errors.Join(append(errs, files.Poll(t.Context()))...); err != nil {
			t.Fatalf("%s: %v", name, err)
		}
		if got := sink.TakeIDs(); got != want {
			t.Fatalf("%s: got %q, want %q", name, got, want)
		}
	}
	step("what was there before", "[1]", log(1))
	step("half a line", "", write(path, audittest.Line(2, 403)[:100]))
	step("its other half", "2", write(path, audittest.Line(2, 403)[100:]+"\n"))
	step("rename", "3 4", log(3), os.Rename(path, backup), log(4))
	step("compression of the backup", "", write(backup+".gz", audittest.Gzip(content(backup))), os.Remove(backup))
	step("copy and truncate, then longer than before", "5 6 7 8", log(5), write(path+".1", content(path)), os.Truncate(path, 0), log(6), log(7), log(8))
	step("two rotations between polls", "9 10 11", log(9), os.Rename(path, path+".3"), log(10), os.Rename(path, path+".2"), log(11))
	if sink.Counts() != (facts.AuditCounts{Events: 21}) {
		t.Errorf("counts: %+v", sink.Counts())
	}

	if err := errors.Join(log(12), os.Rename(path, path+".4"), log(13)); err != nil {
		t.Fatal(err)
	}
	files = New(options, &sink)
	step("restart, with a rotation meanwhile", "[1] [2] [3] [4] [5] [6] [7] [8] [9] [10] [11] 12 13")
}

func TestFileThatCannotServeIsAGap(t *testing.T) {
	folder := t.TempDir()
	other := filepath.Join(folder, "other.log")
	if err := os.WriteFile(other, []byte(`{"level":"info","msg":"hello"}`+"\n"), 0o600); err != nil {
		t.Fatal(err)
	}
	for path, want := range map[string]struct {
		cause  finding.GapCause
		phrase string
	}{
		filepath.Join(folder, "missing.log"): {finding.Unreadable, "missing.log cannot be read"},
		filepath.Join(folder, "*.json"):      {finding.Unreadable, "*.json cannot be read"},
		folder:                               {finding.Unreadable, "it is a folder"},
		os.DevNull:                           {finding.Unreadable, "not a regular file"},
		other:                                {finding.NoEvents, "other.log holds no audit events"},
	} {
		err := New(Options{Patterns: []string{path}, Follow: true}, new(inputtest.Sink)).Poll(t.Context())
		audittest.WantGap(t, err, want.cause, want.phrase, "--audit.file", "auditFiles.path")
	}
}
