package node

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/wilco-p2p/wilco/node/internal/core"
	"github.com/wilco-p2p/wilco/protocol"
)

// finding is what asking after a request has shown: its status, or else err.
type finding struct {
	status RequestStatus
	err    *Error
	// absent means that the peer looked, and has no record of the request.
	absent bool
}

// queryPeer asks a peer or a group after a call that this process need not have
// made. It never says FORGET: the result is not its own.
func (n *Node) queryPeer(ctx context.Context, q Query, p purpose) finding {
	if g := n.groups[q.Peer]; g != nil {
		return n.queryGroup(ctx, g, q, p)
	}
	f := n.inquire(ctx, &q, p)
	// The answer to a CANCEL has no chunks, and may only be that it is running.
	if s := &f.status; f.err == nil && p == toCancel && (s.Err != nil && s.Err.Code == ErrGone || q.Wait && !s.Over()) {
		if followed := n.inquire(ctx, &q, toFollow); followed.err == nil || !s.Over() {
			return followed
		}
	}
	return f
}

// queryGroup asks every member at once, and takes the word of the first that has
// the request. It is absent only if no member that could have it does.
func (n *Node) queryGroup(ctx context.Context, g *group, q Query, p purpose) finding {
	ctx, stop := context.WithCancel(ctx)
	var asking sync.WaitGroup
	defer asking.Wait()
	defer stop()
	findings := make(chan finding, len(g.members))
	for _, m := range g.members {
		ofMember := q
		ofMember.Peer = m.name
		asking.Go(func() { findings <- n.queryPeer(ctx, ofMember, p) })
	}
	var worst finding
	for range g.members {
		f := <-findings
		if f.err == nil || f.absent && g.shared {
			return f
		}
		if worst.err == nil || worst.absent {
			worst = f
		}
	}
	return worst
}

func (n *Node) inquire(ctx context.Context, q *Query, p purpose) finding {
	c := n.newCall(q.Peer, q.Op, nil, nil)
	var err error
	if c.to, err = n.resolve(q.Peer); err != nil {
		return finding{err: c.errorOf(protocol.Faultf(ErrBadRequest, RanUnknown, "%v", err), RanUnknown)}
	}
	c.request.ID, c.request.Asker = q.ID, n.inquirers.take(n)
	defer n.inquirers.put(c.request.Asker)
	defer c.leaveQuietly()
	c.purpose, c.reason, c.tally.olderOpen = p, reasonAsked, true
	// It may be of any age. So a CANCEL leaves no tombstone, which would say
	// "never ran" of a request that has only been forgotten.
	c.wallStart = time.Time{}

	c.deadline = c.start.Add(protocol.MaxTimeout)
	if d, ok := ctx.Deadline(); ok {
		c.deadline = core.Earlier(c.deadline, d)
	}
	ctx, stop := context.WithDeadline(ctx, c.deadline)
	defer stop()
	peek := !q.Wait && p == toFollow
	c.progress = func(Event) {
		if peek && c.box.told.Load() != nil {
			stop()
		}
	}
	return c.status(c.pursue(ctx), q, peek)
}

// status is what an inquiry that ended in f has learned.
func (c *call) status(f *protocol.Fault, q *Query, peek bool) finding {
	s := RequestStatus{ID: q.ID, Direction: Outbound, Peer: c.to.id, Op: q.Op, State: c.box.state()}
	underWay := c.box.told.Load() != nil
	switch r := c.result; {
	case r == nil && f == nil:
	case peek && underWay && f != nil && (r == nil || f.Code == ErrGone):
	case r == nil:
		return finding{err: c.errorOf(f, RanUnknown), absent: f.Code == ErrNotFound && f.Ran == RanNo}
	case f == nil && c.reader.count < r.Chunks:
		core.Fail(&s, c.errorOf(protocol.Faultf(ErrGone, RanYes, "it has succeeded, but its reply could not be fetched"), RanYes))
	case f == nil:
		s.State, s.Reply, s.Meta = StateDone, c.reader.whole(), r.Meta
	default:
		c.tally.durable = q.Key != "" || c.claimIsSynced()
		core.Fail(&s, c.errorOf(f, c.tally.conclude(f, true)))
		s.Err.Partial = c.reader.joined
	}
	return finding{status: s}
}

// claimIsSynced reports whether the peer makes the request's claim durable (spec R6).
// If its operation is not known, that must hold of them all.
func (c *call) claimIsSynced() bool {
	if c.session == nil {
		return false
	}
	hello := c.session.link.Hello()
	if op, listed := hello.Op(c.request.Op); listed {
		return !op.Idempotent
	}
	return !slices.ContainsFunc(hello.Ops, func(op protocol.Op) bool { return op.Idempotent })
}

// inquirers lends out asker numbers. A peer replaces the follower that it has
// for a number, so an application that polls leaves it one, and not thousands.
type inquirers struct {
	mu   sync.Mutex
	free []uint64
}

func (p *inquirers) take(n *Node) uint64 {
	p.mu.Lock()
	defer p.mu.Unlock()
	if len(p.free) == 0 {
		return n.askers.Add(1)
	}
	number := p.free[len(p.free)-1]
	p.free = p.free[:len(p.free)-1]
	return number
}

func (p *inquirers) put(number uint64) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.free = append(p.free, number)
}
