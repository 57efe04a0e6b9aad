package decode

import (
	"bytes"
	"encoding/base64"
	"errors"
	"maps"
	"slices"
	"strings"

	json "github.com/go-json-experiment/json/v1" // Go 1.27's encoding/json, which is twice as fast
)

// record reads one JSON object: an event, or any envelope around events. It reports false if data is not JSON.
func (d *Decoder) record(data []byte, depth int) bool {
	if !d.decodeAll && asWritten(data) && boring(data) {
		d.counts.Events++
		return true
	}
	var record struct {
		native
		logEntry
	}
	if _, broken := errors.AsType[*json.SyntaxError](json.Unmarshal(data, &record)); broken {
		data = repair(data)
		if !json.Valid(data) {
			return false
		}
		_ = json.Unmarshal(data, &record)
	}
	switch {
	case record.native.isEvent():
		d.found(record.native.event())
	case record.logEntry.isEvent():
		d.found(record.logEntry.event(record.Timestamp))
	case depth == maxWrappers:
		d.counts.Bad++
	default:
		// Shippers put the event under a key of their user's choosing, so look under all.
		var fields map[string]json.RawMessage
		_ = json.Unmarshal(data, &fields)
		for _, key := range slices.Sorted(maps.Keys(fields)) {
			d.unwrap(key, fields[key], depth+1)
		}
	}
	return true
}

// repair undoes what pasting and hand-editing do to JSON: no-break spaces, and a comma before a closing bracket.
func repair(data []byte) []byte {
	data = bytes.ReplaceAll(data, []byte("\u00a0"), []byte(" "))
	for i, c := range data {
		if c != '}' && c != ']' {
			continue
		}
		if before := bytes.TrimRight(data[:i], " \t\r\n"); bytes.HasSuffix(before, []byte(",")) {
			before[len(before)-1] = ' '
		}
	}
	return data
}

func (d *Decoder) unwrap(key string, value json.RawMessage, depth int) {
	const shortestEvent = 40
	var text string
	switch {
	case len(value) < shortestEvent:
		return
	case value[0] != '"':
	case json.Unmarshal(value, &text) != nil:
		return
	case key == "data" && !strings.Contains(text, "{"): // Firehose, Lambda and Pub/Sub: base64, perhaps of gzip
		d.unpack(text, depth)
		return
	default:
		value = []byte(text)
	}
	(&scanner{Decoder: d, depth: depth, buffer: value}).drain(true)
}

func (d *Decoder) unpack(encoded string, depth int) {
	content, _, err := open(base64.NewDecoder(base64.StdEncoding, strings.NewReader(encoded)), &d.budget)
	if err == nil {
		_, err = (&scanner{Decoder: d, depth: depth}).scan(content, false)
	}
	if _, notBase64 := errors.AsType[base64.CorruptInputError](err); err != nil && !notBase64 {
		d.counts.Bad++
	}
}
