package gateway

import (
	"context"
	"errors"
	"io"

	"github.com/wilco-p2p/wilco/node"
)

// Call is Client.Call for code in the node's own process, with no HTTP between.
func (g *Gateway) Call(ctx context.Context, q Request, w io.Writer, progress func(Event)) (Info, error) {
	if err := q.Check(); err != nil {
		return Info{}, err
	}
	q.limitTo(ctx)
	calling, end, err := g.contextFor(&q)
	if err != nil {
		return Info{}, err
	}
	defer end(nil)
	passCancel := func() {
		if errors.Is(ctx.Err(), context.Canceled) {
			end(context.Cause(ctx))
		}
	}
	defer context.AfterFunc(ctx, passCancel)()
	var info node.Info
	opts := append(append(q.options(), report(&info)...), node.Progress(func(e node.Event) {
		if event, ok := progressOf(e); ok && progress != nil {
			progress(event)
		}
		passCancel() // before another attempt can leave
	}))
	for chunk, failure := range g.node.Stream(calling, q.Peer, q.Op, q.Body, opts...) {
		if err = failure; err != nil {
			break
		}
		if _, err = w.Write(chunk); err != nil {
			err = undelivered(err)
			passCancel() // If a cancel made w fail, this is more than a hang-up.
			end(ErrHungUp)
			break
		}
	}
	return *infoOf(info), err
}

// Result is Client.Result for code in the node's own process.
func (g *Gateway) Result(ctx context.Context, q node.Query) (RequestStatus, error) {
	status, err := g.node.Result(ctx, q)
	if err != nil {
		return RequestStatus{}, err
	}
	return requestStatusOf(&status), nil
}

func undelivered(err error) *node.Error {
	return &node.Error{Code: node.ErrCancelled, Ran: node.RanYes, Message: "the reply could not be passed on: " + err.Error()}
}
