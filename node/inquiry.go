package node

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/wilco-p2p/wilco/protocol"
)

// queryPeer asks a peer after a call that this process need not have made. It
// never says FORGET: the result is not its own.
func (n *Node) queryPeer(ctx context.Context, q *Query, p purpose) (RequestStatus, error) {
	s, err := n.inquire(ctx, q, p)
	// The answer to a CANCEL has no chunks, and may only be that it is running.
	if err == nil && p == toCancel && (s.Err != nil && s.Err.Code == ErrGone || q.Wait && !s.Over()) {
		if followed, err := n.inquire(ctx, q, toFollow); err == nil || !s.Over() {
			return followed, err
		}
	}
	return s, err
}

func (n *Node) inquire(ctx context.Context, q *Query, p purpose) (RequestStatus, error) {
	c := n.newCall(q.Peer, q.Op, nil, nil)
	var err error
	if c.to, err = n.peers.resolve(q.Peer); err != nil {
		return RequestStatus{}, c.errorOf(protocol.Faultf(ErrBadRequest, RanUnknown, "%v", err), RanUnknown)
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
		c.deadline = earlier(c.deadline, d)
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
func (c *call) status(f *protocol.Fault, q *Query, peek bool) (RequestStatus, error) {
	s := RequestStatus{ID: q.ID, Direction: Outbound, Peer: c.to.id, Op: q.Op, State: c.box.state()}
	underWay := c.box.told.Load() != nil
	switch r := c.result; {
	case r == nil && f == nil:
	case peek && underWay && f != nil && (r == nil || f.Code == ErrGone):
	case r == nil:
		return RequestStatus{}, c.errorOf(f, RanUnknown)
	case f == nil && c.reader.count < r.Chunks:
		s.fail(c.errorOf(protocol.Faultf(ErrGone, RanYes, "it has succeeded, but its reply could not be fetched"), RanYes))
	case f == nil:
		s.State, s.Reply, s.Meta = StateDone, c.reader.whole(), r.Meta
	default:
		c.tally.durable = c.tally.durable || q.Key != "" || c.claimsAreSynced()
		s.fail(c.errorOf(f, c.tally.conclude(f, true)))
		s.Err.Partial = c.reader.joined
	}
	return s, nil
}

// claimsAreSynced reports whether a claim is durable whatever its operation (spec R6).
func (c *call) claimsAreSynced() bool {
	return c.session != nil && !slices.ContainsFunc(c.session.link.Hello().Ops, func(op protocol.Op) bool { return op.Idempotent })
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
