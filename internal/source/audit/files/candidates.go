package files

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/blindspotexporter/blindspot-exporter/internal/source/audit/input"
)

// candidate is a file to read. Rotated ones were not named, and lie beside one that was.
type candidate struct {
	path    string
	info    fs.FileInfo
	rotated bool
}

// candidates returns the files, oldest first.
func (f *Input) candidates() (found []candidate, errs []error) {
	listed := map[string]bool{}
	add := func(path string, rotated bool) {
		info, err := os.Stat(path)
		switch {
		case listed[path] || rotated && (err != nil || !info.Mode().IsRegular()):
		case err != nil:
			errs = append(errs, input.Unreadable(path, err))
		case info.IsDir():
			errs = append(errs, input.Unreadable(path, errors.New("it is a folder; name its files with a glob")))
		case f.options.Follow && !info.Mode().IsRegular():
			err = errors.New("it is not a regular file; send a stream to --audit.file=-")
			errs = append(errs, input.Unreadable(path, err))
		default:
			found, listed[path] = append(found, candidate{path, info, rotated}), true
		}
	}
	var named []string
	for _, pattern := range f.options.Patterns {
		matches, _ := filepath.Glob(pattern)
		if len(matches) == 0 {
			matches = []string{pattern}
		}
		named = append(named, matches...)
	}
	for _, path := range named {
		add(path, false)
	}
	if f.options.Follow {
		for _, pattern := range f.options.Patterns {
			for _, backup := range backupsOf(pattern) {
				add(backup, true)
			}
		}
	}
	slices.SortStableFunc(found, func(a, b candidate) int { return a.info.ModTime().Compare(b.info.ModTime()) })
	return found, errs
}

// backupsOf finds what audit.log becomes: audit.log.1 or audit-2006-01-02T15-04-05.000.log, perhaps with .gz.
func backupsOf(pattern string) []string {
	extension := filepath.Ext(pattern)
	numbered, _ := filepath.Glob(pattern + `[.\-][0-9]*`)
	dated, _ := filepath.Glob(strings.TrimSuffix(pattern, extension) + "-[0-9][0-9][0-9][0-9]-*" + extension + "*")
	return append(numbered, dated...)
}
