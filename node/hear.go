package node

import (
	"context"
	"time"

	"github.com/wilco-p2p/wilco/node/internal/core"
	"github.com/wilco-p2p/wilco/protocol"
	"github.com/wilco-p2p/wilco/transport"
)

// hear acts on news. It returns the call's outcome and true, or a setback, or
// nil to go on waiting.
func (c *call) hear(ctx context.Context, n *news) (*protocol.Fault, bool) {
	if n.accepted {
		c.hearAccepted(n.running)
		if c.purpose == toCancel && n.running && n.result == nil {
			return nil, true
		}
	}
	if f := c.readChunks(ctx, n); f != nil {
		return f, true
	}
	if n.result != nil && !refusal(n.result) && c.reader.last == nil {
		c.reader.last, c.reader.tail = n.result, n.body
		c.tally.started = c.tally.started || n.result.Chunks > 0 // though they may never come
	}
	if r := c.reader.last; r != nil && n.broken == nil {
		switch {
		case c.purpose == toCancel:
		case r.Run != c.reader.run && c.reader.run != 0 && (r.Fault == nil || r.Run != 0):
			n.broken = errRestarted
		case r.Fault != nil && r.Fault.Code == ErrInterrupted && r.Fault.Ran == RanYes && c.mayRunAgain():
			n.broken = errRestarted
		case r.Fault != nil && r.Fault.Code == ErrGone && r.Run == 0 && c.reader.count > c.reader.asked:
			// An earlier copy of the question has been answered meanwhile, and
			// what is gone may only be what has been read.
			c.reader.last = nil
			return protocol.Faultf(ErrStale, RanYes, "the stream has moved on since it was asked for"), false
		case c.reader.count < r.Chunks:
			return c.hearSetback(n), false
		}
		if n.broken == nil {
			c.result = r
			return r.Fault, true
		}
	}
	if n.broken != nil {
		return c.hearBroken(n.broken)
	}
	if n.result != nil && refusal(n.result) && c.tally.refused(n.result.Attempt, n.result.Fault) {
		return c.hearRefusal(n.result.Fault)
	}
	return c.hearSetback(n), false
}

func (c *call) hearAccepted(running bool) {
	fresh := !c.tally.held || running && !c.tally.started
	c.tally.accepted(running)
	c.setback = nil
	if fresh && c.purpose != toCancel && c.watched() {
		c.emit(&Event{Kind: EventAccepted, Running: running})
	}
}

func (c *call) hearRefusal(f *protocol.Fault) (*protocol.Fault, bool) {
	switch {
	case f.Code == ErrNotFound && c.reader.run != 0:
		return c.hearBroken(errRestarted)
	case f.Code == ErrNotFound && c.purpose != toRun:
		return f, true
	}
	return f, false
}

// hearBroken ends a stream that cannot go on, unless it may start afresh.
func (c *call) hearBroken(f *protocol.Fault) (*protocol.Fault, bool) {
	if f != errRestarted || !c.mayRunAgain() {
		return f, true
	}
	c.restart()
	return protocol.Faultf(ErrNotFound, RanUnknown, "%s", f.Message), false
}

// hearSetback finds a lost link or an attempt that has timed out.
func (c *call) hearSetback(n *news) *protocol.Fault {
	switch {
	case n.lost != nil:
		c.leaveQuietly()
		if c.node.rt.Life.Err() != nil {
			return protocol.Faultf(ErrClosed, RanNo, "%s", core.ErrNodeClosed.Message)
		}
		return core.FaultOf(context.Background(), n.lost)
	case !n.overdue || c.session == nil:
		return nil
	}
	// A doubtful link is for liveness to judge, and a slow one gets its time: for
	// the call's own frame, and those behind which it or its answer may be queued.
	link := c.session.link
	if link.Suspect() || link.Backlogged() || link.Downloading() || transport.IsBulk(c.body) && link.Uploading() {
		return nil
	}
	setback := protocol.Faultf(ErrUnreachable, RanNo, "the peer is alive, but has not answered in %v", link.Patience().Round(time.Millisecond))
	if !c.tally.held && !c.mayRetry(setback) {
		c.box.expect(time.Now().Add(link.Patience())) // the attempt that was sent may yet be answered
		return nil
	}
	return setback
}

// restartable reports whether the application has seen nothing of the reply.
func (c *call) restartable() bool {
	return c.purpose == toRun && (c.reader.yield == nil || c.reader.count == 0)
}

func (c *call) mayRunAgain() bool { return c.tally.idempotent && c.restartable() }

// restart discards a lost run's output, so that another can take its place.
func (c *call) restart() {
	c.box.dropChunks()
	c.reader = reader{yield: c.reader.yield}
	c.tally.held = false
}
