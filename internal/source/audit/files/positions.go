package files

import (
	"bytes"
	"cmp"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"slices"
	"time"

	"github.com/blindspotexporter/blindspot-exporter/internal/finding"
	"github.com/blindspotexporter/blindspot-exporter/internal/safefile"
	"github.com/blindspotexporter/blindspot-exporter/internal/text"
)

// positionsVersion is the format that this release writes. Every later release must read it.
const positionsVersion = 1

// headSize is enough of a log's start to hold its first audit ID.
const headSize = 1024

// position is how far a log has been read. A log is known by its first bytes and
// not by its name, so renaming, copying or compressing it does not make it new.
type position struct {
	// Head is the digest of the first HeadLength bytes.
	Head       []byte `json:"head"`
	HeadLength int    `json:"headLength"`
	Offset     int64  `json:"offset"`
	// replayed is true once this process has read up to Offset.
	replayed bool
}

func (p *position) starts(head []byte) bool {
	if p.HeadLength <= 0 || p.HeadLength > len(head) {
		return false
	}
	sum := sha256.Sum256(head[:p.HeadLength])
	return bytes.Equal(sum[:], p.Head)
}

func (p *position) advance(n int64, head []byte) {
	p.Offset += n
	if p.HeadLength < len(head) {
		p.HeadLength = int(min(int64(len(head)), p.Offset))
		sum := sha256.Sum256(head[:p.HeadLength])
		p.Head = sum[:]
	}
}

// positions is the content of --audit.position-file.
type positions struct {
	Version int `json:"version"`
	// Saved is zero if there was no file. Backups older than it are history, not news.
	Saved time.Time   `json:"saved"`
	Logs  []*position `json:"logs"`
}

func (p *positions) find(head []byte) *position {
	for _, log := range slices.Backward(p.Logs) {
		if log != nil && log.starts(head) {
			return log
		}
	}
	return nil
}

// loadPositions sets aside a file that it cannot understand, which may be a newer release's.
func loadPositions(path string) (p positions, gap error) {
	const largest = 64 << 20
	data, err := safefile.Read(path, largest)
	switch {
	case path == "" || errors.Is(err, fs.ErrNotExist) || err == nil && len(data) == 0:
		return p, nil
	case err != nil:
		return p, positionGap(err)
	}
	if err = json.Unmarshal(text.Decode(data), &p); err == nil && p.Version != positionsVersion {
		err = fmt.Errorf("it has format version %d, and this release reads %d", p.Version, positionsVersion)
	}
	if err == nil {
		return p, nil
	}
	aside, renameErr := safefile.SetAside(path)
	return positions{}, positionGap(cmp.Or(renameErr, fmt.Errorf("%w; it was set aside as %s", err, aside)))
}

func (p positions) save(path string) error {
	p.Version, p.Saved = positionsVersion, time.Now()
	if err := safefile.Write(path, func(w io.Writer) error { return json.NewEncoder(w).Encode(p) }); err != nil {
		return positionGap(err)
	}
	return nil
}

func positionGap(err error) error {
	return &finding.Gap{Source: "audit-position", Cause: finding.Unreadable, Fix: fmt.Sprintf(
		"--audit.position-file cannot be used (%v), so counts may miss what happened during a restart. "+
			"It needs a writable place of its own, which the chart's auditFiles gives it.", err)}
}
