package gateway

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"sync"

	"github.com/wilco-p2p/wilco/node"
)

// ReadOutgoing is [Gateway.ReadRequest] for a request that this process makes as
// an HTTP client. It closes r's body, and takes no room in the node for it.
//
// [Gateway.Call] makes the call under r's context, from which it has its deadline,
// its trace and, if that context is a handler's, its parent.
func ReadOutgoing(r *http.Request, peer, op string, maxBody int) (*Request, error) {
	body := r.Body
	if body == nil {
		body = http.NoBody
	}
	closeBody := sync.OnceFunc(func() { body.Close() })
	defer closeBody()
	ctx := r.Context()
	q := &Request{Peer: peer, Op: op, parent: ctx}
	if err := q.readHeader(r); err != nil {
		return nil, err
	}
	defer context.AfterFunc(ctx, closeBody)() // to end a Read that waits
	var err error
	q.Body, err = io.ReadAll(http.MaxBytesReader(nil, body, int64(maxBody)))
	if err == nil && r.ContentLength > 0 && r.ContentLength != int64(len(q.Body)) {
		err = fmt.Errorf("it has %d bytes, and ContentLength is %d", len(q.Body), r.ContentLength)
	}
	switch {
	case errors.Is(ctx.Err(), context.DeadlineExceeded):
		err = refused(node.ErrDeadline, "time ran out before the request was sent")
	case ctx.Err() != nil:
		err = refused(node.ErrCancelled, "%v", context.Cause(ctx))
	case err != nil:
		err = unreadable(err, maxBody)
	default:
		q.limitTo(ctx)
		return q, nil
	}
	return nil, q.Unsent(err)
}
