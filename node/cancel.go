package node

import (
	"context"
	"errors"
	"time"

	"github.com/wilco-p2p/wilco/dedup"
	"github.com/wilco-p2p/wilco/node/internal/core"
	"github.com/wilco-p2p/wilco/protocol"
)

const (
	// confirmWait is how long a cancelled call waits to learn whether it ran.
	confirmWait = time.Second
	// maxCancels bounds the CANCELs that wait for their peers. One that finds no
	// room is not sent, and its work ends with its deadline.
	maxCancels = 1 << 16
)

// mustCancel reports whether a call that ends in f, with no result, has to stop
// what it may have started.
func (c *call) mustCancel(ctx context.Context, f *protocol.Fault) bool {
	keyed := c.request.Kind != protocol.KindCall
	switch {
	case !c.tally.open() || c.keeps(context.Cause(ctx)):
		return false
	case f.Code == ErrCancelled:
		return !keyed || !runsAgain(context.Cause(ctx))
	case f.Code == ErrDeadline, f.Code == ErrClosed, f.Code == ErrLedgerChanged:
		return false
	}
	// It is giving up. Nobody can collect a plain call's result, and the answer
	// to a CANCEL may prove that it never ran.
	return !keyed && c.session != nil
}

// runsAgain reports whether a handler that was stopped for this cause may be run
// again. That run will want the results of its steps, and not their cancels.
func runsAgain(cause error) bool {
	return errors.Is(cause, core.ErrShutdown) || errors.Is(cause, dedup.ErrLost) || errors.Is(cause, core.ErrRunsAgain)
}

// cancel delivers a CANCEL in the background, over new links if need be. While
// the link is up it waits a moment for the answer, which may say more than ran
// does, or that the reply won the race.
func (c *call) cancel(reason string, ran Ran) (_ Ran, won bool) {
	n := c.node
	k := n.newCall(c.peer, c.request.Op, nil, nil)
	k.purpose, k.reason = toCancel, reason
	k.to, k.request, k.tally, k.hashes = c.to, c.request, c.tally, c.content()
	k.start, k.wallStart, k.deadline = c.start, c.wallStart, c.deadline
	k.request.Asker = n.askers.Add(1)
	k.tally.patient, k.tally.misses = true, 0
	k.adopt(c.session)

	answered := make(chan struct{})
	deliver := func() {
		defer close(answered)
		defer n.cancels.Add(-1)
		defer k.unseat()
		defer k.leaveQuietly()
		ctx, stop := context.WithDeadline(n.rt.Life, k.deadline)
		defer stop()
		_ = k.pursue(ctx) // its result and tally say more
	}
	linked := k.session != nil
	if n.cancels.Add(1) > maxCancels || !n.rt.Go(deliver) {
		n.cancels.Add(-1)
		k.leaveQuietly()
		return ran, false
	}
	if !linked {
		return ran, false
	}
	select {
	case <-answered:
	case <-time.After(min(confirmWait, time.Until(c.deadline))):
		return ran, false
	}
	switch r := k.result; {
	case r == nil || !time.Now().Before(c.deadline):
		return k.tally.ran(), false
	case r.Fault != nil:
		return k.tally.conclude(r.Fault, true), false
	case r.Chunks > 0 || c.reader.run != 0:
		return RanYes, false
	}
	c.result, c.reader.tail = k.result, k.reader.tail
	c.result.Attempt = 0 // a CANCEL was sent, so the record is buried and not dropped
	return RanYes, true
}

// adopt listens on the session that another call was using, if it is still open.
func (c *call) adopt(s *session) {
	if s != nil && s.join(asker{c.request.ID, c.request.Asker}, &c.box) == nil {
		c.session = s
	}
}

var errCancelAsked = core.Cancelled(reasonAsked)
