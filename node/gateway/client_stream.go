package gateway

import (
	"bufio"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"net/url"
	"slices"
	"time"

	"github.com/wilco-p2p/wilco/node"
	"github.com/wilco-p2p/wilco/protocol"
)

// answerGrace is how long past a cancel or a timeout the local node has to say
// what came of the call.
const answerGrace = 5 * time.Second

var errNoAnswer = errors.New("the local node did not say what became of the call")

// Call makes a call and copies its reply to w as it arrives. progress, if not
// nil, is told when the call is queued, running or being retried.
//
// When ctx is cancelled, the remote work is too, keyed or not, and the error says
// whether it ran. When w fails, or the cause is ErrHungUp, the client hangs up.
func (c *Client) Call(ctx context.Context, q Request, w io.Writer, progress func(Event)) (Info, error) {
	if err := q.Check(); err != nil {
		return Info{}, err
	}
	return c.follow(ctx, http.MethodPost, pathOf("stream", q.Peer, q.Op), &q, w, progress)
}

// follow reads the framed stream of a route that answers by Gateway.relay.
func (c *Client) follow(ctx context.Context, method, path string, q *Request, w io.Writer, progress func(Event)) (Info, error) {
	if ctx.Err() != nil {
		return Info{}, q.Unsent(refused(node.ErrCancelled, "%v", context.Cause(ctx)))
	}
	q.limitTo(ctx)
	line, hangUp := outlast(ctx)
	defer hangUp(nil)
	// A frozen node must not hold the caller past its timeout. Once the reply
	// flows, the time that it takes is also its reader's.
	frozen := time.AfterFunc(cmp.Or(q.Timeout, protocol.MaxTimeout)+answerGrace, func() { hangUp(errNoAnswer) })
	defer frozen.Stop()
	header := q.header()
	header.Set("Accept", framesType)
	res, err := c.do(line, method, path, header, q.Body)
	if errors.Is(err, node.ErrClosed) {
		err = q.Unsent(err)
	}
	if err != nil {
		return Info{}, q.name(err, node.ID{})
	}
	defer res.Body.Close()
	defer c.cancelWhenDone(ctx, line, res.Header.Get(headerHandle))()
	info, err := readEvents(line, res.Body, func(chunk []byte) error {
		frozen.Stop()
		_, err := w.Write(chunk)
		return err
	}, progress)
	return info, q.name(err, info.ID)
}

// limitTo makes q's timeout no longer than ctx's.
func (q *Request) limitTo(ctx context.Context) {
	if deadline, ok := ctx.Deadline(); ok && (q.Timeout == 0 || time.Until(deadline) < q.Timeout) {
		q.Timeout = max(time.Until(deadline), time.Millisecond)
	}
}

// cancelWhenDone cancels a stream, over line, once ctx ends. Its stop waits for
// that, because a hang-up that came first would leave a keyed call running.
func (c *Client) cancelWhenDone(ctx, line context.Context, handle string) (stop func()) {
	sent := make(chan struct{})
	prevent := context.AfterFunc(ctx, func() {
		defer close(sent)
		if errors.Is(ctx.Err(), context.DeadlineExceeded) || errors.Is(context.Cause(ctx), ErrHungUp) {
			return // the call has that deadline too, or is to be left as it is
		}
		query := url.Values{"reason": {context.Cause(ctx).Error()}}
		// The stream tells the outcome, also if this comes too late.
		_ = c.exchange(line, http.MethodDelete, pathOf("streams", handle)+"?"+query.Encode(), nil, nil)
	})
	return func() {
		if !prevent() {
			<-sent
		}
	}
}

// outlast returns a context that ends a little after ctx, unless that hangs up.
func outlast(ctx context.Context) (context.Context, context.CancelCauseFunc) {
	longer, cancel := context.WithCancelCause(context.WithoutCancel(ctx))
	stop := context.AfterFunc(ctx, func() {
		if errors.Is(context.Cause(ctx), ErrHungUp) {
			cancel(ErrHungUp)
		}
		select {
		case <-time.After(answerGrace):
			cancel(errNoAnswer)
		case <-longer.Done():
		}
	})
	return longer, func(cause error) { stop(); cancel(cause) }
}

// name says which call an error of the client's own making is about.
func (q *Request) name(err error, id node.ID) error {
	if e, ok := errors.AsType[*node.Error](err); ok && e.Peer == "" {
		e.Peer, e.Op, e.ID = q.Peer, q.Op, cmp.Or(e.ID, id)
	}
	return err
}

// maxPiece is how much of a chunk a client holds at a time.
const maxPiece = 64 << 10

func readEvents(ctx context.Context, body io.Reader, write func([]byte) error, progress func(Event)) (info Info, _ error) {
	in := bufio.NewReaderSize(body, 16<<10)
	var piece []byte
	for {
		var e Event
		line, err := in.ReadBytes('\n')
		if err == nil {
			err = json.Unmarshal(line, &e)
		}
		if err != nil {
			return info, lost(ctx, err)
		}
		info.ID = cmp.Or(e.ID, info.ID)
		if e.Info != nil {
			info = *e.Info
		}
		for left := e.Size; left > 0; left -= len(piece) {
			size := min(left, maxPiece)
			piece = slices.Grow(piece[:0], size)[:size]
			if _, err := io.ReadFull(in, piece); err != nil {
				return info, lost(ctx, err)
			}
			if e.Kind != eventData {
				continue
			}
			if err := write(piece); err != nil {
				return info, undelivered(err)
			}
		}
		switch {
		case e.Kind == eventDone:
			_, _ = in.WriteTo(io.Discard) // frees the connection for the next call
			return info, nil
		case e.Kind == eventError && e.Error != nil:
			return info, e.Error.Err()
		case e.Kind != eventData && progress != nil:
			progress(e)
		}
	}
}
