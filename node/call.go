package node

import (
	"context"
	"iter"

	"github.com/wilco-p2p/wilco/node/internal/caller"
)

// Call runs op on peer and returns its reply, which may be at most Limits.Body
// long. It retries for as long as that is safe, and its error is always an *Error.
//
// The deadline is ctx's or else the one that the peer advertises for op.
// Cancelling ctx cancels the remote work. Made with a handler's context, the
// call inherits its deadline, trace and cancel.
func (n *Node) Call(ctx context.Context, peer, op string, body []byte, opts ...CallOption) ([]byte, error) {
	return n.call(ctx, peer, op, body, opts, nil)
}

func (n *Node) call(ctx context.Context, peer, op string, body []byte, opts []CallOption, decode caller.Decoder) ([]byte, error) {
	if len(n.cfg.CallInterceptors) == 0 { // The closure below would cost every call an allocation.
		return n.caller.Call(ctx, peer, op, body, opts, decode)
	}
	var reply []byte
	err := n.interceptCall(ctx, peer, op, body, opts, func(ctx context.Context, c *caller.Outgoing, opts []CallOption) (err error) {
		reply, err = n.caller.Call(ctx, c.Peer, c.Op, c.Body, opts, decode)
		return err
	})
	if err != nil {
		return nil, err
	}
	return reply, nil
}

// Stream is Call for a reply of any length, yielded in the chunks in which it
// was written. It resumes after a reconnect with no gap and no repeat. A
// failure, at any point, is the last pair. Leaving the loop early cancels the work.
func (n *Node) Stream(ctx context.Context, peer, op string, body []byte, opts ...CallOption) iter.Seq2[[]byte, error] {
	return func(yield func([]byte, error) bool) {
		reading := true
		err := n.interceptCall(ctx, peer, op, body, opts, func(ctx context.Context, c *caller.Outgoing, opts []CallOption) (failure error) {
			n.caller.Stream(ctx, c.Peer, c.Op, c.Body, opts, func(chunk []byte, err error) bool {
				failure = err
				reading = err != nil || yield(chunk, nil)
				return reading
			})
			return failure
		})
		if err != nil && reading {
			yield(nil, err)
		}
	}
}
