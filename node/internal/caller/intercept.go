package caller

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"github.com/wilco-p2p/wilco/node/internal/core"
	"github.com/wilco-p2p/wilco/protocol"
)

// Outgoing is a call as an interceptor sees it. It converts to node.Call.
type Outgoing struct {
	Peer, Op string
	Body     []byte
	Meta     map[string]string
}

// Interceptor runs around a call. Package node documents it.
type Interceptor func(ctx context.Context, call *Outgoing, next func(context.Context) error) error

var errNextTooLate = errors.New("next was called after its interceptor had returned, so the call was not made")

// Intercept passes call through interceptors, of which the first is outermost, and
// then makes it with perform, at most once. Whatever they return, a call that failed
// keeps its own error, so that nobody can turn it into a success or change its Ran.
// perform neither starts nor goes on after Intercept has returned.
func Intercept(ctx context.Context, interceptors []Interceptor, call Outgoing, opts []Option, perform func(context.Context, *Outgoing, []Option) error) error {
	peer, op := call.Peer, call.Op
	call.Meta = map[string]string{}
	// An interceptor may call next from any goroutine. The first to take the token
	// decides whether the call is made, and the others wait until it closes the channel.
	// A wait for a sync.Once would stop virtual time.
	token := make(chan struct{}, 1)
	token <- struct{}{}
	once := func(f func()) {
		if _, first := <-token; first {
			defer close(token)
			f()
		}
	}
	var began, returned bool
	var failure error
	next := func(ctx context.Context) error {
		once(func() {
			began = true
			failure = perform(ctx, &call, append(slices.Clip(opts), func(o *Options) { o.ExtraMeta = call.Meta }))
			returned = true
		})
		return failure
	}
	if !core.Reserved(op) {
		for _, intercept := range slices.Backward(interceptors) {
			inner := next
			next = func(ctx context.Context) error { return intercept(ctx, &call, inner) }
		}
	}
	err := next(ctx)
	once(func() { failure = errNextTooLate }) // This waits for a call that is under way.
	switch {
	case !began:
		return Unsent(peer, op, opts, cmp.Or(err, errors.New("an interceptor did not make the call")))
	case !returned: // An interceptor has recovered.
		return &core.Error{Code: errPanicked.Code, Ran: errPanicked.Ran, Message: errPanicked.Message, Peer: peer, Op: op}
	case failure != nil || err == nil:
		return failure
	}
	return core.Wrap(&core.Error{Code: protocol.InvalidReply, Ran: protocol.RanUnknown, Message: err.Error(), Peer: peer, Op: op}, err)
}

// Unsent is the error of a call that was given up, because of cause, before it began.
func Unsent(peer, op string, opts []Option, cause error) error {
	e := &core.Error{Code: protocol.BadRequest, Ran: protocol.RanNo, Message: cause.Error(), Peer: peer, Op: op}
	var o Options
	o.Apply(opts)
	if o.Keyed || o.Stepped {
		e.Ran = protocol.RanUnknown // An earlier call with its key may have run.
	}
	return core.Wrap(e, cause)
}

// Watch adds to a stream's options, and returns what makes the error for a reply that
// its reader then finds invalid.
func Watch(peer, op string, opts []Option) (_ []Option, invalid func(error) error) {
	var o Options
	o.Apply(opts)
	info := cmp.Or(o.Info, new(Info))
	return append(slices.Clip(opts), func(o *Options) { o.Info = info }), func(cause error) error {
		e := &core.Error{Code: protocol.InvalidReply, Ran: protocol.RanYes, Message: cause.Error(), Peer: peer, Op: op, ID: info.ID}
		if o.Degraded != nil && o.Degraded.Kind != "" {
			e.Ran = protocol.RanUnknown // The reply may be a fallback's.
		}
		return core.Wrap(e, cause)
	}
}
