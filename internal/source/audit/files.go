package audit

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/blindspotexporter/blindspot-exporter/internal/finding"
	"github.com/blindspotexporter/blindspot-exporter/internal/text"
)

// files reads audit logs, and follows them through rotation.
type files struct {
	stream    *Stream
	patterns  []string
	positions positions
	// visited holds each path as it was when last read. It is nil before the first poll.
	visited map[string]visit
	// loadErr and saveErr are the position file's. The first is reported for a while, since a save hides it.
	loadErr, saveErr error
}

type visit struct {
	info fs.FileInfo
	log  *position
	err  error
}

func newFiles(stream *Stream, patterns []string) *files {
	f := &files{stream: stream, patterns: patterns}
	if stream.options.Follow {
		f.positions, f.loadErr = loadPositions(stream.options.PositionFile)
	}
	return f
}

// candidate is a file to read. Rotated ones were not named, and lie beside one that was.
type candidate struct {
	path    string
	info    fs.FileInfo
	rotated bool
}

func (f *files) poll(context.Context) error {
	candidates, errs := f.candidates()
	visited, changed := map[string]visit{}, false
	for _, c := range candidates {
		v, known := f.visited[c.path]
		if !known || !unchanged(v.info, c.info) || v.log == nil && v.err != nil {
			v, changed = visit{info: c.info}, true
			v.log, v.err = f.read(c)
		}
		visited[c.path] = v
		if !c.rotated {
			errs = append(errs, v.err)
		}
	}
	f.visited = visited
	f.forget()
	if options := f.stream.options; changed && options.Follow && options.PositionFile != "" {
		f.saveErr = f.positions.save(options.PositionFile)
	}
	if time.Since(f.stream.created) > time.Hour {
		f.loadErr = nil
	}
	return errors.Join(append(errs, f.loadErr, f.saveErr)...)
}

func unchanged(a, b fs.FileInfo) bool {
	return os.SameFile(a, b) && a.Size() == b.Size() && a.ModTime().Equal(b.ModTime())
}

// forget drops the oldest positions that no file has any more. Some are kept, for a copy that turns up late.
func (f *files) forget() {
	const spare = 32
	excess := len(f.positions.Logs) - len(f.visited) - spare
	if excess <= 0 {
		return
	}
	live := map[*position]bool{}
	for _, v := range f.visited {
		live[v.log] = true
	}
	f.positions.Logs = slices.DeleteFunc(f.positions.Logs, func(log *position) bool {
		if live[log] {
			return false
		}
		excess--
		return excess >= 0
	})
}

// candidates returns the files, oldest first.
func (f *files) candidates() (found []candidate, errs []error) {
	listed := map[string]bool{}
	add := func(path string, rotated bool) {
		info, err := os.Stat(path)
		switch {
		case listed[path] || rotated && (err != nil || !info.Mode().IsRegular()):
		case err != nil:
			errs = append(errs, unreadable(path, err))
		case info.IsDir():
			errs = append(errs, unreadable(path, errors.New("it is a folder; name its files with a glob")))
		case f.stream.options.Follow && !info.Mode().IsRegular():
			errs = append(errs, unreadable(path, errors.New("it is not a regular file; send a stream to --audit.file=-")))
		default:
			found, listed[path] = append(found, candidate{path, info, rotated}), true
		}
	}
	var named []string
	for _, pattern := range f.patterns {
		matches, _ := filepath.Glob(pattern)
		if len(matches) == 0 {
			matches = []string{pattern}
		}
		named = append(named, matches...)
	}
	for _, path := range named {
		add(path, false)
	}
	for _, path := range f.patterns {
		if f.stream.options.Follow {
			// audit.log becomes audit.log.1, or audit-2006-01-02T15-04-05.000.log, perhaps with .gz.
			extension := filepath.Ext(path)
			numbered, _ := filepath.Glob(path + `[.\-][0-9]*`)
			dated, _ := filepath.Glob(strings.TrimSuffix(path, extension) + "-[0-9][0-9][0-9][0-9]-*" + extension + "*")
			for _, backup := range append(numbered, dated...) {
				add(backup, true)
			}
		}
	}
	slices.SortStableFunc(found, func(a, b candidate) int { return a.info.ModTime().Compare(b.info.ModTime()) })
	return found, errs
}

func (f *files) read(c candidate) (*position, error) {
	file, err := os.Open(c.path)
	if err != nil {
		return nil, unreadable(c.path, err)
	}
	defer file.Close()
	follow, sink := f.stream.options.Follow, f.stream.newSink(live)
	content, plain, err := open(sink.budget.counting(file), &sink.budget)
	if err != nil {
		return nil, unreadable(c.path, err)
	}
	peeked, _ := content.Peek(headSize)
	head := bytes.Clone(peeked)
	log := f.positions.find(head)
	isNew := log == nil
	if isNew {
		if c.rotated && c.info.ModTime().Before(cmp.Or(f.positions.Saved, f.stream.created)) {
			return nil, nil //nolint:nilnil // a backup from before we began is history, not news
		}
		log = &position{replayed: true}
		// With no record of what an earlier process counted, assume all that is there.
		if follow && f.visited == nil && f.positions.Saved.IsZero() {
			sink.emit = f.stream.newSink(replayed).emit
		}
	}

	var rest io.Reader = content
	switch {
	case !log.replayed: // what an earlier process counted still tells of loops
		log.replayed = true
		_, _ = f.stream.consume(f.stream.newSink(replayed), io.LimitReader(content, log.Offset), true)
	case plain && log.Offset > 0:
		rest = sink.budget.counting(io.NewSectionReader(file, log.Offset, math.MaxInt64-log.Offset))
	default:
		_, _ = io.CopyN(io.Discard, content, log.Offset)
	}
	n, err := f.stream.consume(sink, rest, follow)
	log.advance(n, head)
	if isNew && n > 0 && follow {
		f.positions.Logs = append(f.positions.Logs, log)
	}
	switch {
	case err != nil:
		return log, unreadable(c.path, err)
	case isNew && sink.Events == 0 && (n > 0 || !follow):
		return log, noEvents(c.path, sink.Counts)
	}
	return log, nil
}

func unreadable(path string, err error) error {
	if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
		err = pathErr.Err
	}
	return &finding.Gap{Source: source, Cause: finding.Unreadable, Fix: fmt.Sprintf("%s cannot be read (%v). Correct --audit.file, or the file's permissions.", path, err)}
}

func noEvents(path string, counts Counts) error {
	return &finding.Gap{Source: source, Cause: finding.NoEvents, Fix: fmt.Sprintf("%s holds no audit events (%s). Point --audit.file at the API server's audit log.", path, text.Count(counts.Bad, "bad record"))}
}
