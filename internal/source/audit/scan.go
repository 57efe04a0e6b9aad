package audit

import (
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"slices"
)

// Limits on a record. The API server takes request bodies of up to 3 MiB, and an
// event can hold both the request and the response.
const (
	maxRecord  = 16 << 20
	maxNesting = 256
	readSize   = 256 << 10
)

// Counts says how many records were read.
type Counts struct{ Events, Bad int }

// scanner finds audit events in a stream, whatever stands between them.
type scanner struct {
	emit func(Event)
	Counts

	buffer []byte
	start  int   // the first byte of buffer that is not dealt with
	offset int64 // of buffer[0] in the stream
	object objectScanner
	// damagedUntil is where the last bad record ended. Pieces of it are not counted again.
	damagedUntil int64
}

// scan reads r to its end, and returns how many bytes it has dealt with. If the
// stream may grow, a record that is cut off by the end is left for next time.
func (s *scanner) scan(r io.Reader, growing bool) (int64, error) {
	for {
		s.offset += int64(s.start)
		s.buffer, s.start = s.buffer[:copy(s.buffer, s.buffer[s.start:])], 0
		s.buffer = slices.Grow(s.buffer, readSize/2)
		n, err := r.Read(s.buffer[len(s.buffer):cap(s.buffer)])
		s.buffer = s.buffer[:len(s.buffer)+n]
		for s.next(err != nil && !growing) {
		}
		if errors.Is(err, io.EOF) {
			return s.offset + int64(s.start), nil
		} else if err != nil {
			return s.offset + int64(s.start), err
		}
	}
}

// next deals with one record, and reports false if it needs more input.
func (s *scanner) next(ended bool) bool {
	if s.object.length == 0 {
		i := bytes.IndexByte(s.buffer[s.start:], '{')
		if i < 0 {
			s.start = len(s.buffer)
			return false
		}
		s.start += i
	}
	data := s.buffer[s.start:]
	state := s.object.advance(data)
	length := s.object.length
	if state == incomplete && !ended && length <= maxRecord {
		return false
	}
	s.object = objectScanner{}
	if state == complete && length <= maxRecord && s.record(data[:length]) {
		s.start += length
		return true
	}
	// Go on from just inside the damage, where whole records may stand.
	position := s.offset + int64(s.start)
	if position >= s.damagedUntil && bytes.HasPrefix(bytes.TrimSpace(data[1:min(len(data), 100)]), []byte(`"`)) {
		s.Bad++
	}
	s.damagedUntil = max(s.damagedUntil, position+int64(length))
	s.start++
	return true
}

// record reports false if data is not JSON.
func (s *scanner) record(data []byte) bool {
	var record native
	if _, broken := errors.AsType[*json.SyntaxError](json.Unmarshal(data, &record)); broken {
		return false
	}
	if record.isEvent() {
		s.found(record.event())
	}
	return true
}

func (s *scanner) found(e Event) {
	if s.Events++; e.interesting() {
		e.bound()
		s.emit(e)
	}
}
