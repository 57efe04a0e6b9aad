// Package safefile reads files without hanging, and replaces them so that a crash leaves the old one or the new one.
package safefile

import (
	"errors"
	"io"
	"os"
	"path/filepath"
	"time"
)

// Write replaces the file with what write writes, making its folder if need be.
func Write(path string, write func(io.Writer) error) error {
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
	if err := errors.Join(write(file), file.Sync(), file.Close()); err != nil {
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

// SetAside moves a file that must not be overwritten to a new name, and returns that.
func SetAside(path string) (string, error) {
	aside := path + ".set-aside-" + time.Now().UTC().Format("20060102T150405.000000000Z")
	return aside, os.Rename(path, aside)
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
