package web

import (
	"cmp"
	"context"
	"errors"
	"io"
	"net/http"
	"time"

	"github.com/wilco-p2p/wilco/node"
	"github.com/wilco-p2p/wilco/node/gateway"
)

// maxBusyWait is how long a busy peer is retried before the HTTP client is told. That
// client has retries and timeouts of its own, which are shorter than a call's.
const maxBusyWait = 3 * time.Second

// maxOutage is how long a request with no deadline of its own waits for a peer that has gone.
const maxOutage = 10 * time.Minute

var errStillBusy = errors.New("the HTTP client is told to try later")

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
	// waited means that the peer said that the request had not started, or was another replica's.
	waited bool
}

func begin(caller Caller, q gateway.Request, r *http.Request) *call {
	ctx, end := context.WithCancelCause(r.Context())
	reply, w := io.Pipe()
	c := &call{q: q, req: r, reply: reply, end: end, ended: make(chan struct{})}
	stop := context.AfterFunc(r.Context(), func() { c.abort(context.Cause(r.Context())) })
	go func() {
		defer stop()
		c.info, c.err = c.callOrGiveUp(ctx, caller, w)
		close(c.ended)
		w.CloseWithError(c.err)
	}()
	return c
}

// callOrGiveUp makes the call, but gives up if the peer stays busy or unreachable for
// too long. It then returns the error of the last attempt.
func (c *call) callOrGiveUp(ctx context.Context, caller Caller, w io.Writer) (gateway.Info, error) {
	var firstRefusal time.Time
	var absence outage
	var refusal *node.Error
	info, err := caller.Call(ctx, c.q, w, func(e gateway.Event) {
		switch {
		case e.Kind == gateway.EventQueued:
			c.waited = true
		case e.Kind != gateway.EventRetry:
		case e.Error.Code == node.ErrBusy && e.Error.Ran == node.RanNo:
			if firstRefusal = cmp.Or(firstRefusal, time.Now()); time.Since(firstRefusal)+e.Wait.Duration() > maxBusyWait {
				refusal = e.Error.Err()
				c.end(errStillBusy)
			}
		case c.q.Timeout == 0 && absence.extend(time.Now()) > maxOutage:
			c.end(gateway.ErrHungUp)
			absence.cause = e.Error.Err()
		}
	})
	switch e, failed := errors.AsType[*node.Error](err); {
	case failed && refusal != nil && (e.Code == node.ErrCancelled || e.Ran == node.RanNo):
		if e.Attempts != refusal.Attempts { // another left meanwhile, and may have run
			refusal.Ran = e.Ran
		}
		return info, refusal
	case failed && absence.cause != nil:
		e.Code, e.Message = absence.cause.Code, absence.cause.Message
	}
	return info, err
}

// outage is a run of retries with no long pause between them.
type outage struct {
	first, last time.Time
	// cause is set once it has lasted too long.
	cause *node.Error
}

// extend notes a retry, and returns how long the outage has lasted.
func (o *outage) extend(now time.Time) time.Duration {
	if now.Sub(o.last) > time.Minute {
		o.first = now
	}
	o.last = now
	return now.Sub(o.first)
}

// abort ends the call, even if it is waiting for its reply to be read.
func (c *call) abort(cause error) {
	c.end(cause)
	c.reply.Close()
}

// Close hangs up, unless the call has ended, and waits for it to.
func (c *call) Close() error {
	c.abort(gateway.ErrHungUp)
	<-c.ended
	return nil
}

// finish waits for the end of a call whose HTTP response has been read.
func (c *call) finish() error {
	_, err := io.Copy(io.Discard, c.reply)
	return err
}

// invalid closes the call, and returns the error for a reply that cannot be used.
func (c *call) invalid(err error) *node.Error {
	c.Close()
	ran := node.RanYes
	if d := c.info.Degraded; d != nil && d.Kind != node.DegradedAlternate { // the reply may be no handler's
		ran = cmp.Or(d.Ran, node.RanUnknown)
	}
	return &node.Error{Code: node.ErrInvalidReply, Ran: ran, Peer: c.q.Peer, Op: c.q.Op, ID: c.info.ID, Message: err.Error()}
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
