package caller

import (
	"bytes"
	"context"
	"maps"
	"slices"
	"time"

	"github.com/wilco-p2p/wilco/node/internal/caller/fsm"
	"github.com/wilco-p2p/wilco/node/internal/core"
	"github.com/wilco-p2p/wilco/protocol"
)

// hedgeable reports whether the call may be raced against a copy of itself. A
// key has one home.
func (c *Call) hedgeable() bool {
	return c.Plan.Hedge > 0 && c.group != nil && !c.Keyed && !c.Stepped
}

// or is the end of a call of which one runner failed, and the other then ended:
// a success, or else the failure that admits the most about having run.
func (f ending) or(later ending) ending {
	if later.err == nil || f.err.Ran == protocol.RanNo || later.err.Ran == protocol.RanYes {
		return later
	}
	return f
}

// race makes the call and, if it is slow, a second at another member. The first
// success wins, and the loser is cancelled in the background.
func (c *Call) race(ctx context.Context) ending {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(core.Cancelled("another member of the group has answered"))
	body, endings := bytes.Clone(c.Body), make(chan ending, 2)
	first, spare := c.runner(fsm.Application, body), c.runner(fsm.Hedge, body)
	run := func(k *Call) {
		reply, err := k.do(ctx)
		endings <- ending{k, reply, err}
	}
	go run(first)

	var end ending
	select {
	case end = <-endings:
	case <-time.After(c.Plan.Hedge):
		hedged := spare.placeBeside(first)
		if hedged {
			go run(spare)
		}
		if end = <-endings; hedged && end.err != nil {
			if end.err.Code == protocol.Cancelled {
				cancel(core.Cancelled(end.err.Message)) // Node.Cancel names one runner, and means both.
			}
			end = end.or(<-endings)
		}
	}
	if c.Info != nil {
		*c.Info = *end.call.Info
	}
	return end
}

// runner is a copy of c that may outlive it, and so touches nothing of the application's.
func (c *Call) runner(role fsm.Role, body []byte) *Call {
	options := func(o *Options) {
		*o = c.Options
		o.Meta, o.Progress, o.Info = maps.Clone(c.Meta), nil, new(Info)
	}
	return c.caller.NewCall(&Description{
		Role: role, Peer: c.Peer, Request: protocol.Request{Op: c.Request.Op, Elsewhere: role == fsm.Hedge}, Body: body,
		parent: c.parent, decode: c.decode,
	}, options)
}

// placeBeside finds c a member other than first's, if the operation is
// idempotent at both and that member's budget allows.
func (c *Call) placeBeside(first *Call) bool {
	g := c.group
	g.mu.Lock()
	taken := first.place.member
	if taken != nil {
		c.place.tried = taken.bit
	}
	m, least := c.best(time.Now())
	safe := taken != nil && least == 0 && !slices.ContainsFunc([]*member{taken, m}, func(m *member) bool {
		if m.link == nil {
			return true
		}
		op, _ := m.link.Hello().Op(c.Request.Op)
		return !op.Idempotent
	})
	g.mu.Unlock()
	c.To = m.Target
	if !safe || !c.spendRetry(protocol.Faultf(protocol.Deadline, protocol.RanNo, "no result within the hedging delay")) {
		return false
	}
	c.caller.rt.Emit(&core.Event{Kind: core.EventHedge, Peer: m.id, Op: c.Request.Op})
	return true
}
