package web

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"math"
	"net"
	"net/http"
	"sync/atomic"
	"time"
)

// uploadGrace is how long a service that has answered 2xx has to read the rest of the request.
const uploadGrace = 2 * time.Second

// conn is an HTTP/1.1 connection to a service. It stands in for net/http's
// client, which sends a request again if it looks idempotent, respells some
// targets, and can lose an answer that comes before the upload has ended.
type conn struct {
	stream net.Conn // socket, or TLS over it
	socket *countedConn
	limit  io.LimitedReader // bounds a response's head
	in     *bufio.Reader
	user   user
	expiry *time.Timer // while it is spare
}

func newConn(stream net.Conn, socket *countedConn, u user) *conn {
	c := &conn{stream: stream, socket: socket, user: u, limit: io.LimitedReader{R: stream}}
	c.in = bufio.NewReader(&c.limit)
	return c
}

func (c *conn) close() { c.socket.Close() }

// countedConn knows whether anything has left.
type countedConn struct {
	net.Conn
	written atomic.Int64
}

func (c *countedConn) Write(p []byte) (int, error) {
	n, err := c.Conn.Write(p)
	c.written.Add(int64(n))
	return n, err
}

// roundTrip reads the response while it writes req, since a service may answer
// without reading. After an error the connection is closed. Otherwise the caller
// must call finish, in place of closing the body, and learns whether the
// connection can take another request.
func (c *conn) roundTrip(ctx context.Context, req *request) (res *http.Response, finish func() bool, err error) {
	stop := context.AfterFunc(ctx, c.close)
	wrote := make(chan error, 1)
	go func() { wrote <- req.writeTo(c.stream) }()
	if res, err = c.readResponse(req.method); err != nil {
		stop()
		c.close()
		<-wrote //nolint:errcheck // the read's error says more
		return nil, nil, err
	}
	body := &watchedBody{body: res.Body, ended: res.Body == http.NoBody}
	if !body.ended {
		res.Body = body
	}
	persists := !res.Close && res.StatusCode != http.StatusSwitchingProtocols && !req.mayLeaveBody(res.StatusCode)
	var grace time.Duration
	if res.StatusCode/100 == 2 {
		grace = uploadGrace
	}
	return res, func() bool {
		_ = c.socket.SetWriteDeadline(time.Now().Add(grace)) // ends an upload that nobody is reading
		unwritten := <-wrote
		return stop() && persists && body.ended && unwritten == nil && c.in.Buffered() == 0 &&
			c.socket.SetWriteDeadline(time.Time{}) == nil
	}, nil
}

// readResponse skips informational responses.
func (c *conn) readResponse(method string) (*http.Response, error) {
	for c.limit.N = maxHead; ; {
		res, err := http.ReadResponse(c.in, &http.Request{Method: method})
		switch {
		case err != nil && c.limit.N == 0:
			return nil, fmt.Errorf("the response's head is over the limit of %d bytes", maxHead)
		case err != nil:
			return nil, err
		case res.StatusCode/100 != 1 || res.StatusCode == http.StatusSwitchingProtocols:
			c.limit.N = math.MaxInt64
			return res, nil
		}
	}
}

// watchedBody knows whether it was read to its end.
type watchedBody struct {
	body  io.Reader
	ended bool
}

func (b *watchedBody) Read(p []byte) (int, error) {
	n, err := b.body.Read(p)
	b.ended = b.ended || err == io.EOF
	return n, err
}

// Close leaves the rest unread, since it may never end.
func (b *watchedBody) Close() error { return nil }
