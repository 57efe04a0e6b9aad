// Package httpserver makes HTTP servers whose memory no client can fill, and from which no client can keep another.
package httpserver

import (
	"net"
	"net/http"
	"time"
)

const (
	mostConnections, mostAnswers = 512, 64
	largestHeader                = 32 << 10
)

// New returns a server with limits on headers, time and connections.
func New(handler http.Handler) *http.Server {
	connections := newSeats[net.Conn](mostConnections)
	return &http.Server{
		Handler: handler, MaxHeaderBytes: largestHeader,
		ReadHeaderTimeout: 10 * time.Second, ReadTimeout: time.Minute, WriteTimeout: time.Minute, IdleTimeout: 5 * time.Minute,
		HTTP2: &http.HTTP2Config{MaxConcurrentStreams: 8, MaxReadFrameSize: 16 << 10, MaxReceiveBufferPerConnection: 64 << 10},
		ConnState: func(conn net.Conn, state http.ConnState) {
			switch state {
			case http.StateNew:
				// Closing a TLS connection writes, and so may wait.
				connections.take(conn, conn.RemoteAddr().String(), func() { go conn.Close() })
			case http.StateActive, http.StateIdle:
				connections.renew(conn)
			case http.StateClosed, http.StateHijacked:
				connections.leave(conn)
			}
		},
	}
}

// LimitAnswers bounds how many answers are being written at once, since each holds buffers while its client is slow.
func LimitAnswers(next http.Handler) http.Handler {
	answers := newSeats[*http.Request](mostAnswers)
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		answers.take(r, r.RemoteAddr, func() { _ = http.NewResponseController(w).SetWriteDeadline(time.Now()) })
		defer answers.leave(r)
		next.ServeHTTP(w, r)
	})
}
