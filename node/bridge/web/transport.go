package web

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strconv"
	"strings"
	"sync"

	"github.com/wilco-p2p/wilco/node"
	"github.com/wilco-p2p/wilco/node/gateway"
	"github.com/wilco-p2p/wilco/protocol"
)

// Transport is an http.RoundTripper that has a peer's [Service] answer each
// request. It is a [Forwarder] with no local port, and takes the same headers, such
// as Idempotency-Key. A URL's scheme and host choose nothing: its / is the service's URL.
//
// A request's context acts as it does in [node.Node.Call]. It gives the call its
// deadline and its trace, a handler's context makes it a child call, and a cancel
// stops the remote work. Closing a response early stops it too, unless it is keyed.
//
// Every error, from RoundTrip or from reading a response's body, is a *node.Error.
// A body ends in io.EOF only if all of it has arrived.
//
// A Transport is safe for concurrent use, and must not be changed once it is in use.
type Transport struct {
	// Node makes the calls. Its owner starts and closes it.
	Node     *node.Node
	Peer, Op string
	// MaxBody is the longest request, which is read whole before it is sent. The
	// default is 16 MiB.
	MaxBody int
	// NoMessageKeys is as in [Forwarder].
	NoMessageKeys bool

	once      sync.Once
	forwarder *Forwarder
}

// RoundTrip implements http.RoundTripper.
func (t *Transport) RoundTrip(original *http.Request) (*http.Response, error) {
	t.once.Do(func() {
		t.forwarder = &Forwarder{Caller: gateway.New(gateway.Config{Node: t.Node}), Peer: t.Peer, Op: t.Op, NoMessageKeys: t.NoMessageKeys}
	})
	r := asReceived(original)
	q, err := gateway.ReadOutgoing(r, t.Peer, t.Op, cmp.Or(t.MaxBody, protocol.DefaultMaxBody))
	if err != nil {
		return nil, err
	}
	if err := cmp.Or(checkHeader(r.Header), checkRedirect(r)); err != nil {
		return nil, q.Unsent(refused(node.ErrBadRequest, err.Error()))
	}
	res, err := t.forwarder.send(q, r)
	if err != nil {
		return nil, err
	}
	return res.toClient(original), nil
}

// asReceived copies a client's request into the form in which a server would get it.
func asReceived(original *http.Request) *http.Request {
	r := original.WithContext(original.Context())
	r.Method, r.Host, r.RequestURI = cmp.Or(r.Method, http.MethodGet), cmp.Or(r.Host, r.URL.Host), r.URL.RequestURI()
	r.Header = make(http.Header, len(original.Header))
	for name, values := range original.Header {
		for _, value := range values {
			r.Header.Add(name, value) // which makes the name canonical
		}
	}
	return r
}

// checkRedirect refuses to follow a redirect to another host, because the request
// would reach the same service, and could pass there for one of its own.
func checkRedirect(r *http.Request) error {
	if r.Response == nil || r.Response.Request == nil || strings.EqualFold(r.URL.Host, r.Response.Request.URL.Host) {
		return nil
	}
	return fmt.Errorf("the service redirects to the host %.200q, which this transport does not reach; "+
		"set the client's CheckRedirect to get the redirect itself", r.URL.Host)
}

// toClient is res as the answer to r. Closing its body closes res.
func (res *response) toClient(r *http.Request) *http.Response {
	length, err := strconv.ParseInt(res.Header.Get("Content-Length"), 10, 64) // Rewriting a body changes only the header.
	if err != nil {
		length = -1
	}
	return &http.Response{
		StatusCode: res.StatusCode, Status: strings.TrimSpace(fmt.Sprint(res.StatusCode, " ", http.StatusText(res.StatusCode))),
		Proto: "HTTP/1.1", ProtoMajor: 1, ProtoMinor: 1,
		Header: res.Header, ContentLength: length, Body: &clientBody{res: res}, Request: r,
	}
}

// clientBody turns whatever cuts a body short into a *node.Error, and repeats it.
type clientBody struct {
	res *response
	err error
}

func (b *clientBody) Read(p []byte) (n int, _ error) {
	if b.err != nil {
		return 0, b.err
	}
	n, b.err = b.res.Body.Read(p)
	if b.err != nil && b.err != io.EOF { //nolint:errorlint // A failure that wraps it is no clean end.
		b.err = b.explain(b.err)
	}
	return n, b.err
}

// explain puts a failure down to the request's context if that has ended. The call
// itself may have seen only that nobody took its reply.
func (b *clientBody) explain(err error) error {
	ctx := b.res.req.Context()
	if errors.Is(err, io.ErrClosedPipe) && ctx.Err() != nil {
		e := b.res.invalid(context.Cause(ctx))
		e.Code = codeOfEnded(ctx)
		return e
	}
	return b.res.explain(err)
}

func (b *clientBody) Close() error { return b.res.Close() }
