package decode

import (
	"bytes"
	"errors"
	"io"
	"slices"
)

// Limits on a record. The API server takes request bodies of up to 3 MiB, and an
// event can hold both the request and the response.
const (
	// MaxRecord is the size of the largest record, in bytes.
	MaxRecord  = 16 << 20
	maxNesting = 256
	// maxWrappers bounds the envelopes, strings and encodings around an event.
	maxWrappers = 8
	// maxRescans bounds how often damage is searched for whole records.
	maxRescans  = 8
	maxTextLine = 64 << 10
	readSize    = 256 << 10
)

// scanner finds audit events in a stream, whatever stands between them.
type scanner struct {
	*Decoder
	depth int

	buffer []byte
	start  int   // the first byte of buffer that is not dealt with
	offset int64 // of buffer[0] in the stream
	object objectScanner
	// damagedUntil is where the last bad record ended. Pieces of it are not counted again.
	damagedUntil int64
	// searchedUntil is how far the fast path has looked, so that one long line is not searched again and again.
	searchedUntil int64
	// damaged is the bytes of all bad records, which may lie within one another.
	damaged int64
}

func (s *scanner) scan(r io.Reader, growing bool) (int64, error) {
	for {
		if s.start > 0 {
			s.offset += int64(s.start)
			s.buffer, s.start = s.buffer[:copy(s.buffer, s.buffer[s.start:])], 0
		}
		s.buffer = slices.Grow(s.buffer, min(readSize, max(4<<10, int(s.offset), len(s.buffer))))
		n, err := r.Read(s.buffer[len(s.buffer):cap(s.buffer)])
		s.buffer = s.buffer[:len(s.buffer)+n]
		s.drain(err != nil && !growing)
		if errors.Is(err, io.EOF) {
			return s.offset + int64(s.start), nil
		} else if err != nil {
			return s.offset + int64(s.start), err
		}
	}
}

func (s *scanner) drain(ended bool) {
	for more := true; more; {
		more = s.next(ended)
	}
}

// next deals with one record, and reports false if it needs more input.
func (s *scanner) next(ended bool) bool {
	if s.object.length == 0 {
		if !s.skipText(ended) {
			return false
		}
		if s.skipQuickly() {
			return true
		}
	}
	data := s.buffer[s.start:]
	state := s.object.advance(data)
	length := s.object.length
	if state == incomplete && !ended && length <= MaxRecord {
		return false
	}
	s.object = objectScanner{}
	if state == complete && length <= MaxRecord && s.record(data[:length], s.depth) {
		s.start += length
		return true
	}
	// Go on from just inside the damage, where whole records may stand.
	position := s.offset + int64(s.start)
	if position >= s.damagedUntil && bytes.HasPrefix(bytes.TrimSpace(data[1:min(len(data), 100)]), []byte(`"`)) {
		s.counts.Bad++
	}
	s.damagedUntil = max(s.damagedUntil, position+int64(length))
	s.start++
	if s.damaged += int64(length); s.damaged > maxRescans*s.damagedUntil+readSize {
		s.start += max(0, length-1)
		s.damagedUntil++ // what follows at once is the same damage
	}
	return true
}

// skipText moves to the next "{", reading any legacy lines on the way. It reports false if there is none yet.
func (s *scanner) skipText(ended bool) bool {
	text := s.buffer[s.start:]
	end := bytes.IndexByte(text, '{')
	found := end >= 0
	if !found {
		end = len(text)
		if whole := bytes.LastIndexByte(text, '\n') + 1; !ended && end-whole < maxTextLine {
			end = whole
		}
	}
	text = text[:end]
	if len(text) > len(legacyMark) && bytes.Contains(text, []byte(legacyMark)) {
		for line := range bytes.Lines(text) {
			if e, ok := parseLegacy(string(line)); ok {
				s.found(e)
			}
		}
	}
	s.start += end
	return found
}

// skipQuickly passes a boring line, or steps into a batch so that its items are scanned one by one.
func (s *scanner) skipQuickly() bool {
	data, position := s.buffer[s.start:], s.offset+int64(s.start)
	switch {
	case s.decodeAll:
	case bytes.HasPrefix(data, []byte(batchPrefix)):
		s.start += len(batchPrefix)
		return true
	case position >= s.searchedUntil && bytes.HasPrefix(data, []byte(linePrefix)):
		if length := boringLine(data); length > 0 {
			s.start += length
			s.counts.Events++
			return true
		}
		if end := bytes.IndexByte(data, '\n'); end >= 0 {
			data = data[:end]
		}
		s.searchedUntil = position + int64(len(data))
	}
	return false
}
