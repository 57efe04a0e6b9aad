package certificate

import (
	"errors"

	"github.com/blindspotexporter/blindspot-exporter/internal/finding"
	"github.com/blindspotexporter/blindspot-exporter/internal/pki"
	"github.com/blindspotexporter/blindspot-exporter/internal/text"
)

const fileKind = "File"

// readFiles returns the items in the files, telling their format by content.
func readFiles(patterns []string) ([]*item, error) {
	files, err := walk(patterns)
	gaps := []error{err}
	var items []*item
	for _, f := range files {
		data, err := readFile(f.path)
		if err != nil {
			gaps = append(gaps, fileGap(f.path, err))
			continue
		}
		if decoded := text.Decode(data); isKubeconfig(decoded) {
			found, err := readKubeconfig(f.path, decoded)
			items, gaps = append(items, found...), append(gaps, err)
		} else if contents := pki.ParsePEM(decoded); len(contents.Certs)+len(contents.Problems) > 0 {
			items = append(items, newItem(finding.Object{Kind: fileKind, Name: f.path}, contents))
		}
	}
	return items, errors.Join(gaps...)
}
