package caller

import (
	"cmp"
	"context"
	"sync"
	"time"

	"github.com/wilco-p2p/wilco/node/internal/caller/fsm"
	"github.com/wilco-p2p/wilco/node/internal/core"
	"github.com/wilco-p2p/wilco/protocol"
)

// callPoll is how often a query that waits for one of this node's calls asks its peer.
const callPoll = 100 * time.Millisecond

// Query names a request that this node's identity made. It converts from node.Query.
type Query struct {
	ID            protocol.ID
	Op, Key, Peer string
	Wait          bool
}

// Answer is what a status query has shown: the request's Status, or else Err.
type Answer struct {
	Status core.RequestStatus
	Err    *core.Error
	// Absent means that the peer looked, and has no record of the request.
	Absent bool
}

// QueryPeer asks a peer or a group about a call that this process need not have
// made. It never says FORGET: the result is not its own.
func (cr *Caller) QueryPeer(ctx context.Context, q Query, p fsm.Purpose) Answer {
	if g := cr.groupNamed(q.Peer); g != nil {
		return cr.queryGroup(ctx, g, q, p)
	}
	f := cr.ask(ctx, &q, p)
	// The answer to a CANCEL has no chunks, and may only be that it is running.
	if s := &f.Status; f.Err == nil && p == fsm.Cancel && (s.Err != nil && s.Err.Code == protocol.Gone || q.Wait && !s.Over()) {
		if followed := cr.ask(ctx, &q, fsm.Follow); followed.Err == nil || !s.Over() {
			return followed
		}
	}
	return f
}

// queryGroup asks every member at once, and takes the word of the first that has
// the request. It is absent only if no member that could have it does.
func (cr *Caller) queryGroup(ctx context.Context, g *group, q Query, p fsm.Purpose) Answer {
	ctx, stop := context.WithCancel(ctx)
	var asking sync.WaitGroup
	defer asking.Wait()
	defer stop()
	answers := make(chan Answer, len(g.members))
	for _, m := range g.members {
		ofMember := q
		ofMember.Peer = m.name
		asking.Go(func() { answers <- cr.QueryPeer(ctx, ofMember, p) })
	}
	var worst Answer
	for range g.members {
		f := <-answers
		if f.Err == nil || f.Absent && g.shared {
			return f
		}
		if worst.Err == nil || worst.Absent {
			worst = f
		}
	}
	return worst
}

// ask sends one peer an ATTACH or a CANCEL, and reports what comes back.
func (cr *Caller) ask(ctx context.Context, q *Query, p fsm.Purpose) Answer {
	to, err := cr.Resolve(q.Peer)
	if err != nil {
		return Answer{Err: &core.Error{Code: protocol.BadRequest, Ran: protocol.RanUnknown, Message: protocol.Clip(err.Error()), Peer: q.Peer, Op: q.Op}}
	}
	number := cr.askers.borrow()
	defer cr.askers.giveBack(number)
	deadline := time.Now().Add(protocol.MaxTimeout)
	if d, ok := ctx.Deadline(); ok {
		deadline = core.Earlier(deadline, d)
	}
	c := cr.NewCall(&Description{
		Purpose: p, Role: fsm.StatusQuery, Reason: ReasonAsked, Peer: q.Peer, To: to, Deadline: deadline, AnyAge: true,
		Request: protocol.Request{ID: q.ID, Op: q.Op, Asker: number},
		Earlier: fsm.Resume(fsm.Summary{Open: true, Durable: q.Key != ""}, false),
	})
	defer c.Detach()
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	// A query that does not wait has its answer once the peer says that it has the request.
	peek := !q.Wait && p == fsm.Follow
	c.Progress = func(core.Event) {
		if peek && c.box.told.Load() != nil {
			stop()
		}
	}
	return c.answer(c.Pursue(ctx), peek)
}

// answer is what a status query with this outcome has learned.
func (c *Call) answer(o *fsm.Outcome, peek bool) Answer {
	s := core.RequestStatus{ID: c.Request.ID, Direction: core.Outbound, Peer: c.To.ID, Op: c.Request.Op, State: c.box.state()}
	underWay := c.box.told.Load() != nil
	switch r, f := o.Result, o.Fault; {
	case r == nil && f == nil:
	case peek && underWay && f != nil && (r == nil || f.Code == protocol.Gone):
	case r == nil:
		return Answer{Err: c.ErrorOf(f, protocol.RanUnknown), Absent: f.Code == protocol.NotFound && f.Ran == protocol.RanNo}
	case f == nil && c.reader.count < r.Chunks:
		core.Fail(&s, c.ErrorOf(protocol.Faultf(protocol.Gone, protocol.RanYes, "it has succeeded, but its reply could not be fetched"), protocol.RanYes))
	case f == nil:
		s.State, s.Reply, s.Meta = core.StateDone, c.Reply(), r.Meta
	default:
		core.Fail(&s, c.ErrorOf(f, o.Ran))
		s.Err.Partial = c.reader.joined
	}
	return Answer{Status: s}
}

// QueryCall asks about a call that this node has under way, if it has. Its peer
// knows more while it holds the request, and the call itself otherwise.
func (cr *Caller) QueryCall(ctx context.Context, q Query, p fsm.Purpose) (f Answer, found bool) {
	peer := q.Peer
	if to, err := cr.Resolve(peer); err == nil {
		peer = to.ID
	}
	own := cr.calls.find(q.ID, peer, p == fsm.Cancel)
	if own == nil {
		return Answer{}, false
	}
	end, keyed := own.end, q.Key != ""
	for ; ; own = cmp.Or(cr.calls.find(q.ID, peer, false), own) {
		q.Peer, q.Op = own.asking, own.status.Op
		if own.accepted || keyed {
			if f = cr.QueryPeer(ctx, q, p); f.Err == nil {
				return f, true
			}
		}
		if !q.Wait && p != fsm.Cancel && !end.over() {
			own.status.State = core.StateQueued
			return Answer{Status: own.status}, true
		}
		select {
		case <-end.done:
			return Answer{Status: end.status}, true
		case <-time.After(callPoll):
		case <-ctx.Done():
			why := core.ContextFault(ctx)
			return Answer{Err: core.Wrap(&core.Error{Code: why.Code, Ran: protocol.RanUnknown, Message: why.Message}, ctx.Err())}, true
		}
	}
}

// Identify checks q, and fills in the ID of a key.
func (q *Query) Identify() error {
	switch {
	case q.ID.IsZero() == (q.Key == ""):
		return protocol.Faultf(protocol.BadRequest, protocol.RanUnknown, "name the request either by its ID, or by its operation and key")
	case q.Key == "":
		return nil
	}
	if err := protocol.CheckOp(q.Op); err != nil {
		return protocol.Faultf(protocol.BadRequest, protocol.RanUnknown, "a key needs its operation: %v", err)
	}
	q.ID = protocol.KeyID(q.Op, q.Key)
	return nil
}
