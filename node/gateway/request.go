package gateway

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"time"

	"go.opentelemetry.io/otel/propagation"

	"github.com/wilco-p2p/wilco/node"
	"github.com/wilco-p2p/wilco/node/internal/policy"
	"github.com/wilco-p2p/wilco/protocol"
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
	// OpenEnded is as node.OpenEnded.
	OpenEnded time.Duration
	// Context makes the call a child of the request whose Handoff it is.
	Context                 string
	TraceParent, TraceState string
	Meta                    map[string]string

	reserved *policy.Reservation // by ReadRequest
	parent   context.Context     // by ReadOutgoing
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
	case q.Step != "" && q.Context == "" && q.parent == nil:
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
	return (&Request{Key: r.Header.Get(HeaderKey), Step: r.Header.Get(headerStep)}).Unsent(err)
}

// ErrHungUp ends the context of a call whose client has gone. As the cause of a
// cancel, it leaves a keyed call running.
var ErrHungUp = errors.New("the caller hung up")

// options leave a keyed call running for a client that hangs up, since it can
// come back for the result. Nobody could collect a plain call's.
func (q *Request) options() []node.CallOption {
	var opts []node.CallOption
	if len(q.Meta) > 0 { // An empty one would hide a route's.
		opts = append(opts, node.Meta(q.Meta))
	}
	if q.OpenEnded > 0 {
		opts = append(opts, node.OpenEnded(q.OpenEnded))
	}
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
	if q.parent != nil {
		ctx = q.parent
	}
	if q.Context != "" {
		var err error
		if ctx, release, err = g.node.Inherit(q.Context); err != nil {
			return nil, nil, q.Unsent(refused(node.ErrBadRequest, "%v", err))
		}
	}
	ctx = propagation.TraceContext{}.Extract(ctx, propagation.MapCarrier{"traceparent": q.TraceParent, "tracestate": q.TraceState})
	if q.reserved != nil {
		ctx = q.reserved.Context(ctx)
	}
	ctx, cancel := context.WithCancelCause(ctx)
	if q.Timeout > 0 {
		ctx, stopTimer = context.WithTimeout(ctx, q.Timeout)
	}
	return ctx, func(cause error) { cancel(cause); stopTimer(); release() }, nil
}
