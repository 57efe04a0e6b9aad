package receiver

import (
	"bytes"
	"errors"
	"io"
	"net"
	"slices"
	"sync"
)

const (
	// maxQueued bounds the bodies that are arriving or wait to be read, and so also the largest batch.
	maxQueued = 64 << 20
	chunkSize = 32 << 10
)

// backlog holds request bodies within a budget. When that is spent, a body that
// is still arriving gives way to a later one, so that a stalled sender blocks no other.
type backlog struct {
	mu     sync.Mutex
	chunks int
	// arriving are the bodies that are not whole yet, the oldest first.
	arriving []*body
}

type body struct {
	chunks [][]byte
	// abort makes a read of it that waits return.
	abort func()
}

// receive returns a whole body, which must be released, or nil if there is no room or it was cut short.
func (b *backlog) receive(from io.Reader, abort func()) *body {
	in := &body{abort: abort}
	b.mu.Lock()
	b.arriving = append(b.arriving, in)
	b.mu.Unlock()
	for {
		var chunk bytes.Buffer
		chunk.Grow(chunkSize + bytes.MinRead)
		_, err := io.CopyN(&chunk, from, chunkSize)
		switch {
		case !b.add(in, chunk.Bytes(), err):
			return nil
		case err != nil:
			return in
		}
	}
}

// add takes a chunk and how its reading ended, and reports false if the body is lost.
func (b *backlog) add(in *body, chunk []byte, err error) bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	if !slices.Contains(b.arriving, in) {
		return false
	}
	in.chunks = append(in.chunks, chunk)
	for b.chunks++; b.chunks*chunkSize > maxQueued && b.arriving[0] != in; {
		b.arriving[0].abort()
		b.drop(b.arriving[0])
	}
	if b.chunks*chunkSize > maxQueued || err != nil && !errors.Is(err, io.EOF) {
		b.drop(in)
		return false
	}
	if err != nil {
		b.arrived(in)
	}
	return true
}

func (b *backlog) arrived(in *body) {
	b.arriving = slices.DeleteFunc(b.arriving, func(other *body) bool { return other == in })
}

func (b *backlog) drop(in *body) {
	b.arrived(in)
	b.chunks, in.chunks = b.chunks-len(in.chunks), nil
}

func (b *backlog) release(in *body) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.drop(in)
}

// reader is for a body that has arrived.
func (in *body) reader() io.Reader { return new(net.Buffers(in.chunks)) }
