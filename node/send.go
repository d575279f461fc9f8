package node

import (
	"context"
	"errors"
	"time"

	"github.com/wilco-p2p/wilco/node/internal/caller"
)

// SendTimeout gives a Send its deadline, of up to 30 days from now. The default is 24 hours.
func SendTimeout(d time.Duration) CallOption { return func(o *caller.Options) { o.SendTimeout = d } }

// Send puts a request in the outbox, and returns its ID once that is on disk.
// The node delivers it in the background, through restarts of either side,
// until it has a result or its deadline passes. Result collects that.
//
// ctx bounds only the writing. A send made with a handler's context carries on
// its trace, and outlives it. Of the options, Key, Step, Meta and SendTimeout
// apply. Sends are not ordered. The error is always an *Error.
//
// Send needs a Config.Dir that is not on a tmpfs. On a CallOnly node it leaves the request for the next
// node that serves from there, and fails with ErrDirHeld while one does.
func (n *Node) Send(ctx context.Context, peer, op string, body []byte, opts ...CallOption) (id ID, err error) {
	err = n.interceptCall(ctx, peer, op, body, opts, func(ctx context.Context, c *caller.Outgoing, opts []CallOption) (err error) {
		id, err = n.outbox.Send(ctx, c.Peer, c.Op, c.Body, opts)
		return err
	})
	if e, ok := errors.AsType[*Error](err); ok && !id.IsZero() {
		e.ID = id // It is queued, and an interceptor has then failed.
	}
	return id, err
}
