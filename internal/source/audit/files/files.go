// Package files reads audit logs, and follows them through rotation and restarts.
package files

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"io"
	"io/fs"
	"math"
	"os"
	"slices"
	"time"

	"github.com/blindspotexporter/blindspot-exporter/internal/source/audit/input"
)

// Options say which files to read.
type Options struct {
	// Patterns are paths or globs.
	Patterns []string
	// PositionFile keeps how far the files were read, across restarts.
	PositionFile string
	// Follow expects the files to grow and be rotated.
	Follow bool
}

// Input reads the files.
type Input struct {
	options   Options
	sink      input.Sink
	created   time.Time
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

// New returns an input that has loaded its positions, and read nothing yet.
func New(options Options, sink input.Sink) *Input {
	f := &Input{options: options, sink: sink, created: time.Now()}
	if options.Follow {
		f.positions, f.loadErr = loadPositions(options.PositionFile)
	}
	return f
}

// Poll reads what the files have gained. A named file that is missing is a gap.
func (f *Input) Poll(ctx context.Context) error {
	candidates, errs := f.candidates()
	visited, changed := map[string]visit{}, false
	for _, c := range candidates {
		v, known := f.visited[c.path]
		couldNotOpen := v.log == nil && v.err != nil
		if !known || !unchanged(v.info, c.info) || couldNotOpen {
			v, changed = visit{info: c.info}, true
			v.log, v.err = f.read(ctx, c)
		}
		visited[c.path] = v
		if !c.rotated {
			errs = append(errs, v.err)
		}
	}
	f.visited = visited
	f.forget()
	if changed && f.options.Follow && f.options.PositionFile != "" {
		f.saveErr = f.positions.save(f.options.PositionFile)
	}
	if time.Since(f.created) > time.Hour {
		f.loadErr = nil
	}
	return errors.Join(append(errs, f.loadErr, f.saveErr)...)
}

func unchanged(a, b fs.FileInfo) bool {
	return os.SameFile(a, b) && a.Size() == b.Size() && a.ModTime().Equal(b.ModTime())
}

// forget drops the oldest positions that no file has any more. Some are kept, for a copy that turns up late.
func (f *Input) forget() {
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

func (f *Input) read(ctx context.Context, c candidate) (*position, error) {
	file, err := os.Open(c.path)
	if err != nil {
		return nil, input.Unreadable(c.path, err)
	}
	defer file.Close()
	follow, reader := f.options.Follow, input.NewReader(f.sink, input.Live)
	content, plain, err := reader.Open(file)
	if err != nil {
		return nil, input.Unreadable(c.path, err)
	}
	peeked, _ := content.Peek(headSize)
	head := bytes.Clone(peeked)
	log := f.positions.find(head)
	isNew := log == nil
	if isNew {
		if c.rotated && c.info.ModTime().Before(cmp.Or(f.positions.Saved, f.created)) {
			return nil, nil //nolint:nilnil // a backup from before we began is history, not news
		}
		log = &position{replayed: true}
		// With no record of what an earlier process counted, assume all that is there.
		if follow && f.visited == nil && f.positions.Saved.IsZero() {
			reader.Arrival = input.Replayed
		}
	}

	var rest io.Reader = content
	switch {
	case !log.replayed: // what an earlier process counted still tells of loops
		log.replayed = true
		reader.Arrival = input.Replayed
		_, _ = reader.Consume(ctx, io.LimitReader(content, log.Offset), true)
		reader.Arrival = input.Live
	case plain && log.Offset > 0:
		rest = reader.Metered(io.NewSectionReader(file, log.Offset, math.MaxInt64-log.Offset))
	default:
		_, _ = io.CopyN(io.Discard, content, log.Offset)
	}
	n, err := reader.Consume(ctx, rest, follow)
	log.advance(n, head)
	if isNew && n > 0 && follow {
		f.positions.Logs = append(f.positions.Logs, log)
	}
	switch {
	case err != nil:
		return log, input.Unreadable(c.path, err)
	case isNew && reader.Counts().Events == 0 && (n > 0 || !follow):
		return log, input.NoEvents(c.path, reader)
	}
	return log, nil
}
