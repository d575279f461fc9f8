package node

import (
	"context"
	"slices"

	"github.com/wilco-p2p/wilco/node/internal/caller"
)

// HandlerInterceptor runs around a handler, as middleware does around an
// http.Handler. It may call next, with a context derived from ctx, or answer by
// itself. What it returns is the request's result, and is recorded like a handler's.
//
// It runs once for each start of the handler, so it sees neither a duplicate that
// is answered from the ledger nor a request that the node refuses.
type HandlerInterceptor func(ctx context.Context, req *Request, next Handler) ([]byte, error)

// intercept wraps h in interceptors, with the first outermost.
func intercept(h Handler, interceptors []HandlerInterceptor) Handler {
	for _, interceptor := range slices.Backward(interceptors) {
		next := h
		h = func(ctx context.Context, req *Request) ([]byte, error) { return interceptor(ctx, req, next) }
	}
	return h
}

// CallInterceptor runs around a call, stream or send, with all its attempts and
// fallbacks. It may change call, and then makes it by calling next with a context
// derived from ctx. For a stream next returns at its end, and for a send once it is queued.
//
// If the interceptor does not call next, the call fails as ErrBadRequest, and unwraps to
// its error. It can neither repeat a call, nor hide or change a failure. An error that
// it returns after a success fails the call as ErrInvalidReply, although a send
// stays queued. If it returns while next is running on another goroutine, the call waits
// for that. A next that is called later does nothing, and fails.
type CallInterceptor func(ctx context.Context, call *Call, next func(context.Context) error) error

// Call is a call that is about to be made.
type Call struct {
	Peer, Op string
	Body     []byte
	// Meta is empty at first, and is added to the call's own. It counts when a key is
	// used again, so it must not hold anything that changes from one call to the next.
	Meta map[string]string
}

// interceptCall makes a call with perform, inside the node's interceptors.
func (n *Node) interceptCall(ctx context.Context, peer, op string, body []byte, opts []CallOption, perform func(context.Context, *caller.Outgoing, []CallOption) error) error {
	call := caller.Outgoing{Peer: peer, Op: op, Body: body}
	if len(n.cfg.CallInterceptors) == 0 {
		return perform(ctx, &call, opts)
	}
	chain := make([]caller.Interceptor, len(n.cfg.CallInterceptors))
	for i, f := range n.cfg.CallInterceptors {
		chain[i] = func(ctx context.Context, c *caller.Outgoing, next func(context.Context) error) error {
			return f(ctx, (*Call)(c), next)
		}
	}
	return caller.Intercept(ctx, chain, call, opts, perform)
}
