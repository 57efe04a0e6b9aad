package httpserver

import (
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"testing"
	"time"
)

func start(t *testing.T, handler http.HandlerFunc) *httptest.Server {
	t.Helper()
	server := httptest.NewUnstartedServer(nil)
	server.Config = New(LimitAnswers(handler))
	server.Start()
	t.Cleanup(server.Close)
	return server
}

func send(t *testing.T, server *httptest.Server, request string) net.Conn {
	t.Helper()
	conn, err := new(net.Dialer).DialContext(t.Context(), "tcp", server.Listener.Addr().String())
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = conn.Close() })
	_, _ = io.WriteString(conn, request) // the server may have answered already
	return conn
}

func status(t *testing.T, conn net.Conn) string {
	t.Helper()
	line := make([]byte, len("HTTP/1.1 200"))
	if _, err := io.ReadFull(conn, line); err != nil {
		t.Fatal(err)
	}
	return string(line[len("HTTP/1.1 "):])
}

const get = "GET %s HTTP/1.1\r\nHost: exporter\r\n"

func TestUnfinishedRequestsKeepNoOneOut(t *testing.T) {
	server := start(t, func(http.ResponseWriter, *http.Request) {})
	oldest := send(t, server, fmt.Sprintf(get, "/"))
	for range mostConnections {
		send(t, server, fmt.Sprintf(get, "/"))
	}
	if got := status(t, send(t, server, fmt.Sprintf(get, "/")+"\r\n")); got != "200" {
		t.Errorf("status %s", got)
	}
	_ = oldest.SetReadDeadline(time.Now().Add(5 * time.Second)) // half of the time for a header
	if _, err := io.ReadAll(oldest); errors.Is(err, os.ErrDeadlineExceeded) {
		t.Error("the oldest connection is still open")
	}
}

func TestALargeHeaderIsRefused(t *testing.T) {
	server := start(t, func(http.ResponseWriter, *http.Request) {})
	if got := status(t, send(t, server, fmt.Sprintf(get, "/")+"Cookie: "+strings.Repeat("x", 2*largestHeader))); got != "431" {
		t.Errorf("status %s", got)
	}
}

func TestTheSlowestReaderGivesWay(t *testing.T) {
	ended := make(chan string, mostAnswers+1)
	server := start(t, func(w http.ResponseWriter, r *http.Request) {
		var err error
		for chunk := make([]byte, 32<<10); err == nil; {
			_, err = w.Write(chunk)
		}
		ended <- r.URL.Path
	})
	for i := range mostAnswers + 1 {
		status(t, send(t, server, fmt.Sprintf(get, fmt.Sprint("/", i))+"\r\n"))
	}
	if path := <-ended; path != "/0" || len(ended) > 0 {
		t.Errorf("the answer to %s ended, and %d more", path, len(ended))
	}
}

func TestTheHostWithMostSeatsLosesOne(t *testing.T) {
	s, evicted := newSeats[int](3), 0
	for key, address := range []string{1: "198.51.100.1:1", 2: "198.51.100.2:1", 3: "198.51.100.2:2", 4: "198.51.100.3:1"} {
		if key > 0 {
			s.renew(2)
			s.take(key, address, func() { evicted = key })
		}
	}
	if evicted != 3 {
		t.Errorf("seat %d was taken away", evicted)
	}
}
