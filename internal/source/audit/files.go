package audit

import (
	"bufio"
	"bytes"
	"compress/gzip"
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

	"github.com/blindspotexporter/blindspot-exporter/internal/finding"
	"github.com/blindspotexporter/blindspot-exporter/internal/text"
)

// headSize is enough of a log's start to hold its first audit ID.
const headSize = 1024

// files reads audit logs. It knows a log by its first bytes and not by its
// name, so renaming, copying or compressing one does not make it new.
type files struct {
	stream   *Stream
	patterns []string
	logs     []*position
	// visited holds each path as it was when last read.
	visited map[string]visit
	started bool
}

// position is how far a log has been read.
type position struct {
	head   []byte
	offset int64
}

type visit struct {
	info fs.FileInfo
	log  *position
	err  error
}

func newFiles(stream *Stream, patterns []string) *files {
	return &files{stream: stream, patterns: patterns}
}

// candidate is a file to read. Rotated ones were not named, and lie beside one that was.
type candidate struct {
	path    string
	info    fs.FileInfo
	rotated bool
}

func (f *files) poll(context.Context) error {
	candidates, errs := f.candidates()
	visited := map[string]visit{}
	for _, c := range candidates {
		v, known := f.visited[c.path]
		if !known || !unchanged(v.info, c.info) || v.log == nil && v.err != nil {
			v = visit{info: c.info}
			// Backups that are older than this process are history, not news.
			if f.started || !c.rotated {
				v.log, v.err = f.read(c)
			}
		}
		visited[c.path] = v
		if !c.rotated {
			errs = append(errs, v.err)
		}
	}
	f.visited, f.started = visited, true
	f.forget()
	return errors.Join(errs...)
}

func unchanged(a, b fs.FileInfo) bool {
	return os.SameFile(a, b) && a.Size() == b.Size() && a.ModTime().Equal(b.ModTime())
}

// forget drops the oldest positions that no file has any more. Some are kept, for a copy that turns up late.
func (f *files) forget() {
	const spare = 32
	excess := len(f.logs) - len(f.visited) - spare
	if excess <= 0 {
		return
	}
	live := map[*position]bool{}
	for _, v := range f.visited {
		live[v.log] = true
	}
	f.logs = slices.DeleteFunc(f.logs, func(log *position) bool {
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
			numbered, _ := filepath.Glob(path + "[.-][0-9]*")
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
	content, plain, err := open(file)
	if err != nil {
		return nil, unreadable(c.path, err)
	}
	peeked, _ := content.Peek(headSize)
	head := bytes.Clone(peeked)
	log := f.find(head)
	if log == nil && c.rotated && c.info.ModTime().Before(f.stream.created) {
		return nil, nil //nolint:nilnil // an old backup under a new name
	} else if log == nil {
		log = &position{}
	}

	var rest io.Reader = content
	if plain && log.offset > 0 {
		rest = io.NewSectionReader(file, log.offset, math.MaxInt64-log.offset)
	} else if _, err := io.CopyN(io.Discard, content, log.offset); err != nil {
		return log, nil // a copy that is still being written, with nothing new yet
	}
	follow := f.stream.options.Follow
	n, counts, err := f.stream.consume(rest, follow, follow && !f.started)
	if log.offset == 0 && n > 0 && follow {
		f.logs = append(f.logs, log)
	}
	first := log.offset == 0
	if log.offset += n; len(log.head) < len(head) {
		log.head = head[:min(int64(len(head)), log.offset)]
	}
	switch {
	case err != nil:
		return log, unreadable(c.path, err)
	case first && counts.Events == 0 && (n > 0 || !follow):
		return log, noEvents(c.path, counts)
	}
	return log, nil
}

func (f *files) find(head []byte) *position {
	for _, log := range slices.Backward(f.logs) {
		if bytes.HasPrefix(head, log.head) {
			return log
		}
	}
	return nil
}

// open undoes compression and UTF-16. plain says that there was nothing to undo.
func open(r io.Reader) (content *bufio.Reader, plain bool, err error) {
	const gzipLayers = 2 // Firehose compresses what CloudWatch has compressed
	content, plain = bufio.NewReader(r), true
	for range gzipLayers {
		if magic, _ := content.Peek(2); string(magic) != "\x1f\x8b" {
			break
		}
		inflated, err := gzip.NewReader(content)
		if err != nil {
			return nil, false, err
		}
		content, plain = bufio.NewReader(inflated), false
	}
	if mark, _ := content.Peek(2); string(mark) == "\xff\xfe" || string(mark) == "\xfe\xff" {
		content, plain = bufio.NewReader(text.NewReader(content)), false
	}
	return content, plain, nil
}

func unreadable(path string, err error) error {
	if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
		err = pathErr.Err
	}
	return &finding.Gap{Source: source, Cause: finding.Unreadable, Fix: fmt.Sprintf("%s cannot be read (%v). Correct --audit.file, or the file's permissions.", path, err)}
}

func noEvents(path string, counts Counts) error {
	return &finding.Gap{Source: source, Cause: "no_events", Fix: fmt.Sprintf("%s holds no audit events (%s). Point --audit.file at the API server's audit log.", path, text.Count(counts.Bad, "bad record"))}
}
