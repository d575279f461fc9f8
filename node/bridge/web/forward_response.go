package web

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"maps"
	"net"
	"net/http"
	"net/url"
	"strconv"

	"github.com/wilco-p2p/wilco/node/gateway"
	"github.com/wilco-p2p/wilco/node/internal/a2a"
)

var errDegraded = errors.New("the reply is degraded, and it is too late to mark it")

// response is the service's. It must be closed, which ends its call.
type response struct {
	*http.Response
	*call
	// These are what the Service said in headers of its own.
	prefix, root, echo string
	idle               bool
	// whole means that the call has ended, and the body is in memory.
	whole bool
}

func (res *response) Close() error { return res.call.Close() }

func (c *call) response() (*response, error) {
	head, err := decodeResponse(c.reply, c.req) //nolint:bodyclose // closing the call does
	if err != nil {
		return nil, c.explain(fmt.Errorf("the reply is no HTTP response; is the operation served with --http? (%.200w)", err))
	}
	h, short := head.Header, whole(head)
	res := &response{Response: head, call: c, prefix: h.Get(headerBase), root: h.Get(headerRoot), echo: h.Get(headerEcho), idle: didNothing(head)}
	scrub(h, ours)
	res.Body = io.NopCloser(&streamedBody{c, head.Body})
	if short && !res.hold(maxWhole) {
		_, err := io.Copy(io.Discard, res.Body)
		return nil, c.explain(err)
	}
	return res, nil
}

// hold waits for the call's end, unless the body is longer than limit or breaks
// off. It reports whether the response is now whole.
func (res *response) hold(limit int) bool {
	if res.whole {
		return true
	}
	start, rest, complete := readAhead(res.Body, limit)
	if ended, _ := rest.(endedReader); !complete && !errors.Is(ended.err, errDegraded) {
		unread(res.Response, start, rest)
		return false
	}
	res.Body, res.whole = io.NopCloser(bytes.NewReader(start)), true
	res.Header.Set("Wilco-Request-Id", res.info.ID.String())
	res.Header.Set("Wilco-Replayed", strconv.FormatBool(res.info.Replayed))
	if res.info.Degraded != nil {
		res.Header.Set(gateway.HeaderDegraded, res.info.Degraded.Header())
	}
	return true
}

// port is the forwarded port as the service's own URLs map to it.
func (res *response) port() a2a.Port {
	origin := originOf(res.req)
	return a2a.Port{Origin: origin, URLOf: func(u *url.URL) (string, bool) {
		path, root := rawPath(u), cmp.Or(res.root, res.prefix)
		if res.root == "" && path == res.prefix+"/" {
			root = path // a bridge that names no root knows no alias
		}
		return mountAt(root).urlOf(origin, path)
	}}
}

// write passes the response on, and never lets a part pass for all of it.
func (res *response) write(w http.ResponseWriter, r *http.Request) {
	w.Header()["Content-Type"] = nil // or the server would guess one
	maps.Copy(w.Header(), res.Header)
	w.WriteHeader(res.StatusCode)
	var out io.Writer = w
	if !res.whole {
		out = flushing{w}
		_, _ = out.Write(nil) // sends the head
	}
	if _, err := io.Copy(out, res.Body); err == nil {
		return
	}
	if !r.ProtoAtLeast(1, 1) {
		reset(w)
	}
	panic(http.ErrAbortHandler)
}

type flushing struct{ w http.ResponseWriter }

func (f flushing) Write(p []byte) (int, error) {
	n, err := f.w.Write(p)
	return n, errors.Join(err, http.NewResponseController(f.w).Flush())
}

// reset is for HTTP/1.0, in which an orderly close is the end of the body.
func reset(w http.ResponseWriter) {
	conn, _, err := http.NewResponseController(w).Hijack()
	if err != nil {
		return
	}
	if tcp, ok := conn.(*net.TCPConn); ok {
		_ = tcp.SetLinger(0) // there is no other way to tell it
	}
	conn.Close()
}

// streamedBody ends well only if its call does. A degraded reply ends in errDegraded,
// which only a reader that can still mark the response takes for an end.
type streamedBody struct {
	*call
	body io.Reader
}

func (b *streamedBody) Read(p []byte) (int, error) {
	n, err := b.body.Read(p)
	if err != io.EOF {
		return n, err
	}
	if err := b.finish(); err != nil {
		return n, err
	}
	if b.info.Degraded != nil {
		return n, errDegraded
	}
	return n, io.EOF
}
