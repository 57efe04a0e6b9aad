package decode

import (
	"bufio"
	"bytes"
	"compress/gzip"
	"fmt"
	"io"

	"github.com/blindspotexporter/blindspot-exporter/internal/text"
)

// Real audit logs inflate about twentyfold. The limit is on all layers together.
const (
	maxInflation  = 500
	freeInflation = 256 << 10
)

// budget compares the bytes that decompression gave with the bytes that came in.
type budget struct{ read, inflated int64 }

func (b *budget) counting(r io.Reader) io.Reader {
	return readerFunc(func(p []byte) (int, error) {
		n, err := r.Read(p)
		b.read += int64(n)
		return n, err
	})
}

func (b *budget) limiting(r io.Reader) io.Reader {
	return readerFunc(func(p []byte) (int, error) {
		if b.inflated > freeInflation+maxInflation*b.read {
			return 0, fmt.Errorf("it inflates to more than %d times its size", maxInflation)
		}
		n, err := r.Read(p)
		b.inflated += int64(n)
		return n, err
	})
}

type readerFunc func([]byte) (int, error)

func (f readerFunc) Read(p []byte) (int, error) { return f(p) }

// open undoes compression, UTF-16 and a container runtime's framing. plain says that there was nothing to undo.
func open(r io.Reader, budget *budget) (content *bufio.Reader, plain bool, err error) {
	const gzipLayers = 2 // Firehose compresses what CloudWatch has compressed
	content, plain = bufio.NewReader(r), true
	for range gzipLayers {
		if magic, _ := content.Peek(2); string(magic) != "\x1f\x8b" {
			break
		}
		inflated, err := gzip.NewReader(content)
		if err != nil {
			return nil, false, err
		}
		content, plain = bufio.NewReader(budget.limiting(inflated)), false
	}
	if mark, _ := content.Peek(2); string(mark) == "\xff\xfe" || string(mark) == "\xfe\xff" {
		content, plain = bufio.NewReader(text.NewReader(content)), false
	}
	_, _ = content.Peek(1) // fills the buffer, also after a layer was added
	if start, _ := content.Peek(min(64, content.Buffered())); criFrame(start) != nil {
		content, plain = bufio.NewReader(joinFrames(content)), false
	}
	return content, plain, nil
}

// criFrame returns the "TIME stdout F " that a line starts with, or nil.
func criFrame(line []byte) []byte {
	fields := bytes.SplitN(line[:min(len(line), 64)], []byte(" "), 4)
	if len(fields) < 4 {
		return nil
	}
	stream, tag := string(fields[1]), string(fields[2])
	if stream != "stdout" && stream != "stderr" || tag != "F" && tag != "P" {
		return nil
	}
	return line[:len(fields[0])+len(" stdout F ")]
}

// joinFrames drops the frames of a container's log, and joins the partial (P) lines of long events.
func joinFrames(r *bufio.Reader) io.Reader {
	var pending []byte
	lineStart, partial := true, false
	return readerFunc(func(p []byte) (int, error) {
		for len(pending) == 0 {
			chunk, err := r.ReadSlice('\n')
			if len(chunk) == 0 {
				return 0, err
			}
			pending = chunk
			if lineStart {
				frame := criFrame(chunk)
				pending, partial = chunk[len(frame):], bytes.HasSuffix(frame, []byte("P "))
			}
			lineStart = err == nil
			if lineStart && partial {
				pending = bytes.TrimRight(pending, "\r\n")
			}
		}
		n := copy(p, pending)
		pending = pending[n:]
		return n, nil
	})
}
