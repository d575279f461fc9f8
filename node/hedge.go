package node

import (
	"bytes"
	"context"
	"maps"
	"slices"
	"time"

	"github.com/wilco-p2p/wilco/node/internal/core"
	"github.com/wilco-p2p/wilco/protocol"
)

// hedgeable reports whether the call may be raced against a copy of itself. A
// key has one home.
func (c *call) hedgeable() bool {
	return c.plan.hedge > 0 && c.seat.group != nil && !c.keyed && !c.stepped
}

// finish is how one of a hedged call's runners ended.
type finish struct {
	call  *call
	reply []byte
	err   *Error
}

// or is the end of a call of which one runner failed, and the other then ended:
// a success, or else the failure that admits the most about having run.
func (f finish) or(later finish) finish {
	if later.err == nil || f.err.Ran == RanNo || later.err.Ran == RanYes {
		return later
	}
	return f
}

// race makes the call and, if it is slow, a second at another member. The first
// success wins, and the loser is cancelled in the background.
func (c *call) race(ctx context.Context) finish {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(core.Cancelled("another member of the group has answered"))
	body, finishes := bytes.Clone(c.body), make(chan finish, 2)
	first, spare := c.runner(body), c.runner(body)
	spare.isHedge, spare.request.Elsewhere = true, true
	run := func(k *call) {
		reply, err := k.do(ctx)
		finishes <- finish{k, reply, err}
	}
	go run(first)

	var end finish
	select {
	case end = <-finishes:
	case <-time.After(c.plan.hedge):
		hedged := spare.seatBeside(first)
		if hedged {
			go run(spare)
		}
		if end = <-finishes; hedged && end.err != nil {
			if end.err.Code == ErrCancelled {
				cancel(core.Cancelled(end.err.Message)) // Node.Cancel names one runner, and means both.
			}
			end = end.or(<-finishes)
		}
	}
	if c.info != nil {
		*c.info = *end.call.info
	}
	return end
}

// runner is a copy of c that may outlive it, and so touches nothing of the application's.
func (c *call) runner(body []byte) *call {
	k := c.node.newCall(c.peer, c.request.Op, body, nil)
	k.callOptions, k.decode = c.callOptions, c.decode
	k.meta, k.progress, k.info = maps.Clone(c.meta), nil, new(Info)
	return k
}

// seatBeside finds c a member other than first's, if the operation is
// idempotent at both and that member's budget allows.
func (c *call) seatBeside(first *call) bool {
	g := c.seat.group
	g.mu.Lock()
	taken := first.seat.member
	if taken != nil {
		c.seat.tried = taken.bit
	}
	m, flaws := c.best(time.Now())
	safe := taken != nil && flaws == 0 && !slices.ContainsFunc([]*member{taken, m}, func(m *member) bool {
		if m.link == nil {
			return true
		}
		op, _ := m.link.Hello().Op(c.request.Op)
		return !op.Idempotent
	})
	g.mu.Unlock()
	if c.to = m.target; !safe || !c.mayRetry(protocol.Faultf(ErrDeadline, RanNo, "no result within the hedging delay")) {
		return false
	}
	c.node.rt.Emit(&Event{Kind: EventHedge, Peer: m.id, Op: c.request.Op})
	return true
}
