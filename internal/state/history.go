package state

import (
	"context"
	"errors"
	"io"
	"io/fs"

	"github.com/blindspotexporter/blindspot-exporter/internal/finding"
	"github.com/blindspotexporter/blindspot-exporter/internal/safefile"
	"github.com/blindspotexporter/blindspot-exporter/internal/source/apiserver"
)

// HistoryFile holds the history of findings, beside the file of baselines.
type HistoryFile struct{ Beside string }

func (f HistoryFile) path() string { return f.Beside + ".history" }

// Read returns nil if there is no file yet.
func (f HistoryFile) Read(context.Context) ([]byte, error) {
	content, err := safefile.Read(f.path(), maxFileSize)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	return content, err
}

// Write replaces the file atomically.
func (f HistoryFile) Write(_ context.Context, document []byte) error {
	return safefile.Write(f.path(), func(w io.Writer) error {
		_, err := w.Write(document)
		return err
	})
}

// HistoryConfigMap holds it beside the ConfigMaps of baselines. Of two replicas, the later writer wins.
type HistoryConfigMap struct {
	API    apiserver.ConfigMaps
	Beside string
}

const historyKey = "history.json.gz"

func (c HistoryConfigMap) name() string { return c.Beside + "-history" }

// Read returns nil if there is no ConfigMap yet. What cannot be inflated comes back as it is.
func (c HistoryConfigMap) Read(ctx context.Context) ([]byte, error) {
	object, err := c.API.Get(ctx, c.name())
	if finding.IsGap(err, finding.NotFound) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	if document, err := gunzip(object.BinaryData[historyKey]); err == nil {
		return document, nil
	}
	return object.BinaryData[historyKey], nil
}

// Write creates the ConfigMap if need be.
func (c HistoryConfigMap) Write(ctx context.Context, document []byte) error {
	object, err := c.API.Get(ctx, c.name())
	if finding.IsGap(err, finding.NotFound) {
		object = newConfigMap(c.name())
	} else if err != nil {
		return err
	}
	object.BinaryData = map[string][]byte{historyKey: gzipped(func(w io.Writer) { _, _ = w.Write(document) })}
	return c.API.Put(ctx, object)
}
