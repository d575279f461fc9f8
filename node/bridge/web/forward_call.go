package web

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strconv"
	"time"

	"github.com/wilco-p2p/wilco/node"
	"github.com/wilco-p2p/wilco/node/gateway"
)

// patience is how long refusals are retried before the client is told. It has
// retries and timeouts of its own, which are shorter than a call's.
const patience = 3 * time.Second

var (
	errImpatient = errors.New("the HTTP client is told to try later")
	errDegraded  = errors.New("the reply is degraded, and it is too late to mark it")
)

// call is a call in progress, whose reply is read as it arrives.
type call struct {
	q     gateway.Request
	req   *http.Request
	reply *io.PipeReader
	end   context.CancelCauseFunc

	// These are set when ended is closed.
	ended chan struct{}
	info  gateway.Info
	err   error
}

func begin(caller Caller, q gateway.Request, r *http.Request) *call {
	ctx, end := context.WithCancelCause(context.WithoutCancel(r.Context()))
	reply, w := io.Pipe()
	c := &call{q: q, req: r, reply: reply, end: end, ended: make(chan struct{})}
	stop := context.AfterFunc(r.Context(), c.hangUp)
	go func() {
		defer stop()
		c.info, c.err = callBriefly(ctx, end, caller, q, w)
		close(c.ended)
		w.CloseWithError(c.err)
	}()
	return c
}

// callBriefly gives up on a peer that keeps refusing, and returns the refusal.
func callBriefly(ctx context.Context, end context.CancelCauseFunc, c Caller, q gateway.Request, w io.Writer) (gateway.Info, error) {
	var first time.Time
	var refusal *node.Error
	info, err := c.Call(ctx, q, w, func(e gateway.Event) {
		if e.Kind != gateway.EventRetry || e.Error.Code != node.ErrBusy {
			return
		}
		switch setback := e.Error.Err(); {
		case isChallenge(setback):
			// An attempt on a lost link may still be open, and a cancel would use up the key.
			refusal = setback
			end(gateway.ErrHungUp)
		case setback.Ran == node.RanNo:
			if first = cmp.Or(first, time.Now()); time.Since(first)+e.Wait.Duration() > patience {
				refusal = setback
				end(errImpatient)
			}
		}
	})
	// Another attempt may have left meanwhile, so only the call's end says whether it ran.
	if e, ok := errors.AsType[*node.Error](err); ok && refusal != nil && (e.Ran == node.RanNo || isChallenge(refusal)) {
		return info, refusal
	}
	return info, err
}

func (c *call) hangUp() {
	c.end(gateway.ErrHungUp)
	c.reply.Close()
}

// Close hangs up, unless the call has ended, and waits for it to.
func (c *call) Close() error {
	c.hangUp()
	<-c.ended
	return nil
}

// finish waits for the end of a call whose HTTP response has been read.
func (c *call) finish() error {
	_, err := io.Copy(io.Discard, c.reply)
	return err
}

func (c *call) invalid(err error) error {
	c.Close()
	ran := node.RanYes
	if d := c.info.Degraded; d != nil && d.Kind != node.DegradedAlternate { // the reply may be no handler's
		ran = cmp.Or(d.Ran, node.RanUnknown)
	}
	return &node.Error{Code: node.ErrInvalidReply, Ran: ran, Peer: c.q.Peer, Op: c.q.Op, ID: c.info.ID, Message: err.Error()}
}

// response is the service's. Its Body must be closed.
type response struct {
	*http.Response
	*call
	// base is the path of the service's URL.
	base string
	// whole means that the call has ended, and the body is in memory.
	whole bool
}

func (c *call) response() (*response, error) {
	head, err := decodeResponse(c.reply, c.req) //nolint:bodyclose // closing the call does
	if err != nil {
		err = c.explain(fmt.Errorf("the reply is no HTTP response; is the operation served with --http? (%.200w)", err))
		if head = challengeOf(err, c.req); head == nil { //nolint:bodyclose // it is in memory
			return nil, err
		}
		return c.wholeResponse(head, head.Body), nil
	}
	if !whole(head) {
		return c.newResponse(head, &streamedBody{c, head.Body}), nil
	}
	body, err := io.ReadAll(head.Body)
	if err == nil {
		err = c.finish()
	}
	if err != nil {
		return nil, c.explain(err)
	}
	c.Close()
	return c.wholeResponse(head, bytes.NewReader(body)), nil
}

func (c *call) newResponse(head *http.Response, body io.ReadCloser) *response {
	res := &response{Response: head, call: c, base: head.Header.Get(headerBase)}
	scrub(res.Header, ours)
	res.Body = body
	return res
}

// wholeResponse is that of a call that has ended.
func (c *call) wholeResponse(head *http.Response, body io.Reader) *response {
	res := c.newResponse(head, io.NopCloser(body))
	res.whole = true
	res.Header.Set("Wilco-Request-Id", c.info.ID.String())
	res.Header.Set("Wilco-Replayed", strconv.FormatBool(c.info.Replayed))
	if c.info.Degraded != nil {
		res.Header.Set(gateway.HeaderDegraded, c.info.Degraded.Header())
	}
	return res
}

// explain is the call's own error, if that is what made the reply unreadable.
func (c *call) explain(unreadable error) error {
	ending := c.req.Context().Err() != nil
	select {
	case <-c.ended:
		ending = true
	default:
	}
	if c.Close(); ending && c.err != nil {
		return c.err
	}
	return c.invalid(unreadable)
}

// streamedBody ends well only if its call does.
type streamedBody struct {
	*call
	body io.Reader
}

func (b *streamedBody) Read(p []byte) (int, error) {
	n, err := b.body.Read(p)
	if err != io.EOF {
		return n, err
	}
	if err := b.finish(); err != nil {
		return 0, err
	}
	if b.info.Degraded != nil {
		return 0, errDegraded
	}
	return n, io.EOF
}
