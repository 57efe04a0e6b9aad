package state

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"github.com/blindspotexporter/blindspot-exporter/internal/finding"
	"github.com/blindspotexporter/blindspot-exporter/internal/text"
)

// File keeps baselines in one JSON file.
type File struct{ Path string }

// Load reads the file. One that cannot be understood is set aside, never overwritten.
func (f File) Load(context.Context) (Baselines, error) {
	data, err := os.ReadFile(f.Path)
	if errors.Is(err, fs.ErrNotExist) || err == nil && len(data) == 0 {
		return Baselines{}, nil
	} else if err != nil {
		return nil, gap(finding.Unreadable, fmt.Sprintf("The state cannot be read (%v). Correct --state.file or its permissions.", err))
	}
	baselines, problem := decode(text.Decode(data))
	if problem == nil {
		return baselines, nil
	}
	aside := f.Path + ".set-aside-" + time.Now().UTC().Format("20060102T150405.000000000Z")
	if err := os.Rename(f.Path, aside); err != nil {
		return nil, gap(finding.Unreadable, fmt.Sprintf("The state in %s cannot be used (%v) or set aside (%v). Move it away.", f.Path, problem, err))
	}
	return Baselines{}, gap(finding.Unreadable, fmt.Sprintf("The state in %s was set aside as %s, because %v. Drift from before now cannot be seen.", f.Path, aside, problem))
}

// Save replaces the file atomically: a crash leaves the old one or the new one.
func (f File) Save(_ context.Context, baselines Baselines, changed bool) error {
	if _, err := os.Stat(f.Path); err == nil && !changed {
		return nil
	}
	if err := writeAtomically(f.Path, baselines); err != nil {
		return gap(finding.Failed, fmt.Sprintf("The state cannot be written (%v). Give --state.file a writable folder with free space.", err))
	}
	return nil
}

// Flush does nothing: Save holds nothing back.
func (File) Flush(context.Context, Baselines) error { return nil }

func writeAtomically(path string, baselines Baselines) error {
	folder := filepath.Dir(path)
	if err := os.MkdirAll(folder, 0o750); err != nil {
		return err
	}
	removeAbandoned(path)
	file, err := os.CreateTemp(folder, filepath.Base(path)+".writing-")
	if err != nil {
		return err
	}
	defer os.Remove(file.Name())
	if err := errors.Join(encode(file, baselines), file.Sync(), file.Close()); err != nil {
		return err
	}
	if err := os.Rename(file.Name(), path); err != nil {
		return err
	}
	if dir, err := os.Open(folder); err == nil {
		_ = dir.Sync() // not every file system can
		_ = dir.Close()
	}
	return nil
}

// removeAbandoned deletes the temporary files of writers that were killed.
func removeAbandoned(path string) {
	leftovers, _ := filepath.Glob(path + ".writing-*")
	for _, leftover := range leftovers {
		if info, err := os.Stat(leftover); err == nil && time.Since(info.ModTime()) > time.Minute {
			_ = os.Remove(leftover)
		}
	}
}
