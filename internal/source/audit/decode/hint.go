package decode

import (
	"bytes"
	"regexp"
)

// hintLength is how much of its start is kept of a file, to say what it is if it holds no events.
const hintLength = 512

var (
	archiveStart = regexp.MustCompile(`^(?:PK\x03\x04|BZh\d|.7zXZ\x00|7z..'\x1c|\(./.)`)
	csvStart     = regexp.MustCompile(`[,;\t]"\{\s*""`)
	yamlStart    = regexp.MustCompile(`(?m)^(?:- )?(?:insertId|protoPayload|auditID|apiVersion): `)
)

// Hint says what was opened, if that is a form which people save logs in and which is not read. Otherwise it is "".
func (d *Decoder) Hint() string {
	switch {
	case len(bytes.TrimSpace(d.start)) == 0:
		return "It is empty."
	case archiveStart.Match(d.start):
		return "It is an archive, and only gzip is read: unpack it."
	case csvStart.Match(d.start):
		return "It is CSV: export the log as JSON."
	case yamlStart.Match(d.start):
		return "It is YAML: export the log as JSON, as with gcloud's --format=json."
	}
	return ""
}
