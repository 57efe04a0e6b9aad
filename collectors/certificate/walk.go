package certificate

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"github.com/blindspotexporter/blindspot-exporter/internal/finding"
)

// Limits on a scan. The largest real bundles are a few hundred KiB.
const (
	maxFileSize = 4 << 20
	maxDepth    = 16
	maxEntries  = 50_000
)

// file is a path to read. An expected one was named, or has a certificate's extension.
type file struct {
	path     string
	expected bool
}

// walker expands files, folders and globs. It resolves links anew on every scan.
type walker struct {
	files   []file
	gaps    []error
	seen    map[string]bool
	entries int
}

func walk(patterns []string) ([]file, error) {
	w := &walker{seen: map[string]bool{}}
	for _, pattern := range patterns {
		if _, err := os.Lstat(pattern); err == nil {
			w.visit(filepath.Clean(pattern), true, 0)
			continue
		}
		matches, err := filepath.Glob(pattern)
		if len(matches) == 0 {
			w.gaps = append(w.gaps, fileGap(pattern, cmp.Or(err, fs.ErrNotExist)))
		}
		for _, match := range matches {
			if !volumeInternal(filepath.Base(match)) {
				w.visit(match, false, 0)
			}
		}
	}
	if w.entries > maxEntries {
		w.gaps = append(w.gaps, fileGap(strings.Join(patterns, ", "), fmt.Errorf("there are more than %d files; name narrower folders", maxEntries)))
	}
	return w.files, errors.Join(w.gaps...)
}

// volumeInternal recognises ..data and its targets, which a volume's own names link to.
func volumeInternal(name string) bool { return strings.HasPrefix(name, "..") }

func (w *walker) visit(path string, named bool, depth int) {
	w.entries++
	if w.entries > maxEntries || w.seen[path] {
		return
	}
	expected := named || slices.Contains([]string{".crt", ".cer", ".cert", ".pem", ".der", ".p12", ".pfx", ".jks", ".crl", ".kubeconfig"}, strings.ToLower(filepath.Ext(path)))
	info, err := os.Stat(path)
	switch {
	case err != nil && expected:
		w.gaps = append(w.gaps, fileGap(path, err))
	case err != nil:
	case info.IsDir():
		w.visitFolder(path, depth)
	case expected || info.Mode().IsRegular() && info.Size() <= maxFileSize:
		w.files, w.seen[path] = append(w.files, file{path, expected}), true
	}
}

func (w *walker) visitFolder(path string, depth int) {
	resolved, err := filepath.EvalSymlinks(path)
	if err == nil && w.seen[resolved+"/"] { // a link back to where we have been
		return
	}
	w.seen[resolved+"/"] = true
	entries, err := os.ReadDir(path)
	if depth == maxDepth {
		entries, err = nil, fmt.Errorf("it is more than %d folders deep", maxDepth)
	}
	if err != nil {
		w.gaps = append(w.gaps, fileGap(path, err))
	}
	for _, entry := range entries {
		if !volumeInternal(entry.Name()) {
			w.visit(filepath.Join(path, entry.Name()), false, depth+1)
		}
	}
}

// readFile reads a regular file of bounded size. It never waits on a FIFO or opens a device.
func readFile(path string) ([]byte, error) {
	tooLarge := fmt.Errorf("it is larger than %d MiB", maxFileSize>>20)
	switch info, err := os.Stat(path); {
	case err != nil:
		return nil, err
	case !info.Mode().IsRegular():
		return nil, errors.New("it is not a regular file")
	case info.Size() > maxFileSize:
		return nil, tooLarge
	}
	opened, err := os.OpenFile(path, os.O_RDONLY|syscall.O_NONBLOCK, 0)
	if err != nil {
		return nil, err
	}
	defer opened.Close()
	data, err := io.ReadAll(io.LimitReader(opened, maxFileSize+1))
	if len(data) > maxFileSize {
		return nil, tooLarge
	}
	return data, err
}

func fileGap(path string, err error) error {
	if errors.Is(err, fs.ErrNotExist) {
		return &finding.Gap{Source: "files", Cause: finding.NotFound, Fix: path + " does not exist. Correct --certificate.path, or mount the folder that holds it."}
	}
	if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
		err = pathErr.Err
	}
	return &finding.Gap{Source: "files", Cause: finding.Unreadable, Fix: fmt.Sprintf("%s was skipped: %v. Make it readable, or leave it out of --certificate.path.", path, err)}
}
