package gateway

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"

	"go.opentelemetry.io/otel/propagation"

	"github.com/wilco-p2p/wilco/node"
	"github.com/wilco-p2p/wilco/protocol"
)

// The headers of a call.
const (
	HeaderKey     = "Idempotency-Key"
	HeaderStep    = "Wilco-Step"
	HeaderTimeout = "Wilco-Timeout"
	// HeaderContext carries a node.Request's Handoff.
	HeaderContext = "Wilco-Context"
	headerMeta    = "Wilco-Meta"
)

const noPeer = "the peer is empty; give a saved name, a peer ID or ID@host:port"

// Request is a call as the API carries it.
type Request struct {
	Peer, Op string
	Body     []byte
	// Key and Step are as node.Key and node.Step.
	Key, Step string
	// Timeout is zero for the operation's own.
	Timeout time.Duration
	// Context makes the call a child of the request whose Handoff it is.
	Context                 string
	TraceParent, TraceState string
	Meta                    map[string]string
}

func (q *Request) keyed() bool { return q.Key != "" || q.Step != "" }

// Check reports a mistake for which the request would be refused, or which
// would not survive the trip through HTTP.
func (q *Request) Check() error {
	err := cmp.Or(protocol.CheckOp(q.Op), checkName("key", q.Key), checkName("step name", q.Step))
	switch {
	case q.Peer == "":
		err = errors.New(noPeer)
	case q.Key != "" && q.Step != "":
		err = errors.New("a call has a key or a step name, not both")
	case q.Step != "" && q.Context == "":
		err = errors.New("a step belongs to a running request, and this call has the context of none; use a key")
	}
	if err != nil {
		return refused(node.ErrBadRequest, "%v", err)
	}
	return nil
}

func checkName(what, name string) error {
	if name != strings.Trim(name, " ") || strings.ContainsFunc(name, func(r rune) bool { return r < ' ' || r == 0x7f }) {
		return fmt.Errorf("the %s %q has a control character, or a space at one end; remove it", what, name)
	}
	return nil
}

// header is the inverse of readRequest.
func (q *Request) header() http.Header {
	h := http.Header{}
	for name, value := range map[string]string{
		HeaderStep: q.Step, HeaderContext: q.Context, headerMeta: encodeMeta(q.Meta),
		"traceparent": q.TraceParent, "tracestate": q.TraceState,
	} {
		if value = strings.TrimSpace(value); value != "" {
			h.Set(name, value)
		}
	}
	if q.Key != "" {
		h.Set(HeaderKey, `"`+strings.NewReplacer(`\`, `\\`, `"`, `\"`).Replace(q.Key)+`"`)
	}
	if q.Timeout != 0 {
		h.Set(HeaderTimeout, q.Timeout.String())
	}
	return h
}

// readRequest reads a call to the route's {peer} and {op}.
func (g *Gateway) readRequest(w http.ResponseWriter, r *http.Request) (*Request, error) {
	return ReadRequest(w, r, r.PathValue("peer"), r.PathValue("op"), g.cfg.MaxBody)
}

// ReadRequest reads a call to op on peer from r's headers and body.
func ReadRequest(w http.ResponseWriter, r *http.Request, peer, op string, maxBody int) (*Request, error) {
	h := r.Header
	q := &Request{
		Peer: peer, Op: op,
		Key: unquote(h.Get(HeaderKey)), Step: h.Get(HeaderStep), Context: h.Get(HeaderContext),
		TraceParent: h.Get("traceparent"), TraceState: h.Get("tracestate"),
	}
	for name, value := range map[string]string{HeaderKey: q.Key, HeaderStep: q.Step} {
		if given := len(h.Values(name)); given > 1 || given == 1 && value == "" {
			return nil, refused(node.ErrBadRequest, "%s is empty or given twice", name)
		}
	}
	var err error
	if q.Timeout, err = timeoutOf(r); err != nil {
		return nil, q.Unsent(err)
	}
	if q.Meta, err = decodeMeta(h.Get(headerMeta)); err != nil {
		return nil, q.Unsent(err)
	}
	if err := q.Check(); err != nil {
		return nil, err
	}
	if q.Body, err = readBody(w, r, int64(maxBody)); err != nil {
		return nil, q.Unsent(err)
	}
	return q, nil
}

// Unsent is the error of a request that went nowhere because of err. It did not
// run, unless it has a key, which an earlier call may have sent.
func (q *Request) Unsent(err error) error {
	e, ok := errors.AsType[*node.Error](err)
	if !ok {
		e = refused(node.ErrClosed, "%v", err)
	}
	if q.keyed() && e.Ran == node.RanNo {
		e.Ran = node.RanUnknown
		e.Message += "; this call sent nothing, but an earlier one with its key may have run"
	}
	return q.name(e, node.ID{})
}

// Unread is Unsent for a request that was turned away before it was read.
func Unread(r *http.Request, err error) error {
	return (&Request{Key: r.Header.Get(HeaderKey), Step: r.Header.Get(HeaderStep)}).Unsent(err)
}

// unquote reads a key with or without the quotes that the IETF's draft asks for.
func unquote(key string) string {
	if len(key) < 2 || key[0] != '"' || key[len(key)-1] != '"' {
		return key
	}
	return strings.NewReplacer(`\\`, `\`, `\"`, `"`).Replace(key[1 : len(key)-1])
}

func readBody(w http.ResponseWriter, r *http.Request, limit int64) ([]byte, error) {
	var body bytes.Buffer
	var err error = &http.MaxBytesError{Limit: limit}
	if r.ContentLength <= limit {
		body.Grow(int(r.ContentLength) + bytes.MinRead)
		_, err = io.Copy(&body, http.MaxBytesReader(w, r.Body, limit))
	}
	if _, over := errors.AsType[*http.MaxBytesError](err); over {
		return nil, refused(node.ErrTooLarge, "the body is over the limit of %d bytes", limit)
	}
	if err != nil {
		return nil, refused(node.ErrBadRequest, "the body cannot be read: %v", err)
	}
	return body.Bytes(), nil
}

func timeoutOf(r *http.Request) (time.Duration, error) {
	text := r.Header.Get(HeaderTimeout)
	if text == "" {
		return 0, nil
	}
	d, err := ParseDuration(text)
	if err != nil {
		return 0, refused(node.ErrBadRequest, "%s: %v", HeaderTimeout, err)
	}
	return d, nil
}

// ParseDuration reads a positive length of time, such as 250ms or 1h30m. A
// bare number is seconds.
func ParseDuration(text string) (time.Duration, error) {
	clean := strings.ToLower(strings.TrimSpace(text))
	if _, err := strconv.ParseFloat(clean, 64); err == nil {
		clean += "s"
	}
	d, err := time.ParseDuration(clean)
	if err != nil || d <= 0 {
		return 0, fmt.Errorf("%q is not a positive length of time, such as 500ms, 30s or 2h", text)
	}
	return d, nil
}

func encodeMeta(meta map[string]string) string {
	values := url.Values{}
	for key, value := range meta {
		values.Set(key, value)
	}
	return values.Encode()
}

func decodeMeta(text string) (map[string]string, error) {
	values, err := url.ParseQuery(text)
	if err != nil {
		return nil, refused(node.ErrBadRequest, "%s is not of the form a=1&b=2: %v", headerMeta, err)
	}
	meta := make(map[string]string, len(values))
	for key := range values {
		meta[key] = values.Get(key)
	}
	return meta, nil
}

// ErrHungUp ends the context of a call whose client has gone. As the cause of a
// cancel, it leaves a keyed call running.
var ErrHungUp = errors.New("the caller hung up")

// options leave a keyed call running for a client that hangs up, since it can
// come back for the result. Nobody could collect a plain call's.
func (q *Request) options() []node.CallOption {
	opts := []node.CallOption{node.Meta(q.Meta)}
	switch {
	case q.Key != "":
		opts = append(opts, node.Key(q.Key), node.KeepRunning(ErrHungUp))
	case q.Step != "":
		opts = append(opts, node.Step(q.Step), node.KeepRunning(ErrHungUp))
	}
	return opts
}

// contextOf is the context in which to make q. The caller must end it.
func (g *Gateway) contextOf(r *http.Request, q *Request) (context.Context, context.CancelCauseFunc, error) {
	ctx, end, err := g.contextFor(q)
	if err != nil {
		return nil, nil, err
	}
	stopWatching := context.AfterFunc(r.Context(), func() { end(ErrHungUp) })
	return ctx, func(cause error) { end(cause); stopWatching() }, nil
}

// contextFor has q's parent, trace and timeout. The caller must end it.
func (g *Gateway) contextFor(q *Request) (context.Context, context.CancelCauseFunc, error) {
	ctx, release, stopTimer := context.Background(), func() {}, func() {}
	if q.Context != "" {
		var err error
		if ctx, release, err = g.node.Inherit(q.Context); err != nil {
			return nil, nil, q.Unsent(refused(node.ErrBadRequest, "%v", err))
		}
	}
	ctx = propagation.TraceContext{}.Extract(ctx, propagation.MapCarrier{"traceparent": q.TraceParent, "tracestate": q.TraceState})
	ctx, cancel := context.WithCancelCause(ctx)
	if q.Timeout > 0 {
		ctx, stopTimer = context.WithTimeout(ctx, q.Timeout)
	}
	return ctx, func(cause error) { cancel(cause); stopTimer(); release() }, nil
}
