package audit

import (
	"bytes"
	"encoding/base64"
	"encoding/json"
	"errors"
	"maps"
	"slices"
	"strings"
)

// record reads one JSON object: an event, or any envelope around events. It reports false if data is not JSON.
func (s *sink) record(data []byte, depth int) bool {
	if !s.decodeAll && asWritten(data) && boring(data) {
		s.Events++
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
		s.found(record.native.event())
	case record.logEntry.isEvent():
		s.found(record.logEntry.event(record.Timestamp))
	case depth == maxWrappers:
		s.Bad++
	default:
		// Shippers put the event under a key of their user's choosing, so look under all.
		var fields map[string]json.RawMessage
		_ = json.Unmarshal(data, &fields)
		for _, key := range slices.Sorted(maps.Keys(fields)) {
			s.unwrap(key, fields[key], depth+1)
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

func (s *sink) unwrap(key string, value json.RawMessage, depth int) {
	const shortestEvent = 40
	var text string
	switch {
	case len(value) < shortestEvent:
		return
	case value[0] != '"':
	case json.Unmarshal(value, &text) != nil:
		return
	case key == "data" && !strings.Contains(text, "{"): // Firehose, Lambda and Pub/Sub: base64, perhaps of gzip
		s.unpack(text, depth)
		return
	default:
		value = []byte(text)
	}
	(&scanner{sink: s, depth: depth, buffer: value}).drain(true)
}

func (s *sink) unpack(encoded string, depth int) {
	content, _, err := open(base64.NewDecoder(base64.StdEncoding, strings.NewReader(encoded)), &s.budget)
	if err == nil {
		_, err = (&scanner{sink: s, depth: depth}).scan(content, false)
	}
	if _, notBase64 := errors.AsType[base64.CorruptInputError](err); err != nil && !notBase64 {
		s.Bad++
	}
}
