package decode

import "bytes"

// objectScanner finds where a JSON object ends, across reads. It knows just enough
// grammar to notice that a record was cut, before it swallows the next one.
type objectScanner struct {
	length   int // bytes scanned so far
	depth    int
	previous byte // the last byte outside a string that is not white space
	inString bool
}

type progress int

const (
	incomplete progress = iota
	complete
	malformed
)

// advance goes on through data, which starts with the object's "{".
func (s *objectScanner) advance(data []byte) progress {
	for s.length < len(data) {
		if s.inString {
			if state := s.skipString(data); state != complete {
				return state
			}
			continue
		}
		c := data[s.length]
		if !s.accept(c) {
			return malformed
		}
		s.length++
		if s.depth == 0 {
			return complete
		}
	}
	return incomplete
}

func (s *objectScanner) accept(c byte) bool {
	valueMayStart := s.previous == ':' || s.previous == ',' || s.previous == '[' || s.length == 0
	switch c {
	case ' ', '\t', '\r', '\n', 0xc2, 0xa0: // the last two are a no-break space
		return true
	case '{', '[':
		s.depth++
		if !valueMayStart || s.depth > maxNesting {
			return false
		}
	case '}', ']':
		s.depth--
	case '"':
		s.inString = true
		if !valueMayStart && s.previous != '{' {
			return false
		}
	case ':', ',':
	default:
		if s.previous == '{' || s.previous == '"' || s.previous == '}' || s.previous == ']' {
			return false
		}
	}
	s.previous = c
	return true
}

func (s *objectScanner) skipString(data []byte) progress {
	for {
		rest := data[s.length:]
		i := bytes.IndexAny(rest, "\"\\\n")
		switch {
		case i < 0:
			s.length = len(data)
			return incomplete
		case rest[i] == '\n':
			s.length += i
			return malformed
		case rest[i] == '"':
			s.length, s.inString = s.length+i+1, false
			return complete
		case i+1 == len(rest):
			s.length += i
			return incomplete
		case rest[i+1] == '\n':
			s.length += i
			return malformed
		}
		s.length += i + 2
	}
}
