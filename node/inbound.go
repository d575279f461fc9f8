package node

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/wilco-p2p/wilco/dedup"
	"github.com/wilco-p2p/wilco/node/internal/core"
	"github.com/wilco-p2p/wilco/node/internal/peers"
	"github.com/wilco-p2p/wilco/protocol"
	"github.com/wilco-p2p/wilco/transport"
)

// inbound is the node's receiver.
type inbound struct {
	ops     operations
	runs    runs
	workers workers
}

func (n *Node) openInbound() {
	n.ops.init()
	n.runs.init()
}

// handleJoin registers the operation by which a stranger redeems a ticket.
func (n *Node) handleJoin() {
	n.Handle(core.OpJoin, n.redeem, Idempotent(), DefaultTimeout(peers.JoinTimeout))
}

func (n *Node) opNames() (names []string) {
	for _, op := range n.ops.sorted() {
		names = append(names, op.Name)
	}
	return names
}

// advertise lists the operations that HELLO shows to a peer with this grant.
func (n *Node) advertise(grant peers.Grant) (ops []protocol.Op) {
	for _, op := range n.ops.sorted() {
		if grant.Covers(op.Name) && op.Name != core.OpJoin && op.Name != OpEcho {
			ops = append(ops, protocol.Op{Name: op.Name, Timeout: protocol.ToMillis(op.Timeout), Idempotent: op.Idempotent})
		}
	}
	return ops
}

// revokeRuns stops the runs whose callers have lost their grants.
func (n *Node) revokeRuns() {
	for _, r := range n.runs.all() {
		if r.op != nil && !n.peers.MayCall(r.peer, r.op.Name) {
			r.revoke()
		}
	}
}

// stopQueued refuses the runs that have not started.
func (n *Node) stopQueued() {
	for _, r := range n.runs.all() {
		r.stopUnlessStarted(core.ErrShutdown)
	}
}

// stopRuns cancels every run, and reports whether there was any.
func (n *Node) stopRuns() bool {
	for _, r := range n.runs.all() {
		r.Stop(core.ErrShutdown)
	}
	return n.runs.len() > 0
}

func (n *Node) closeInbound() { n.workers.close() }

// inboundSession is the receiver's side of one link.
type inboundSession struct {
	node *Node
	link *transport.Link
	peer string
}

func (n *Node) newInboundSession(link *transport.Link) *inboundSession {
	return &inboundSession{node: n, link: link, peer: link.Peer().String()}
}

// Receive takes a REQUEST, ATTACH, CANCEL, ACK or FORGET.
func (s *inboundSession) Receive(f protocol.Frame, body *transport.Body) {
	switch f := f.(type) {
	case *protocol.Request:
		s.onRequest(f, body)
	case *protocol.Attach:
		s.onAttach(f)
	case *protocol.Cancel:
		s.onCancel(f)
	case *protocol.Ack:
		if r := s.node.runs.find(s.key(f.ID)); r != nil {
			r.acknowledge(f.Run, f.Next)
		}
	case *protocol.Forget:
		if s.node.ledger != nil {
			s.node.ledger.Forget(s.peer, f)
		}
	}
}

func (n *Node) inboundStatus(s *Status) {
	pools := n.pools.All()
	for _, op := range n.ops.sorted() {
		s.Ops = append(s.Ops, OpStatus{op.Op, op.pool.Name})
		if !slices.Contains(pools, op.pool) {
			pools = append(pools, op.pool)
		}
	}
	overdue := n.overdue(time.Now())
	for _, p := range pools {
		running, queued := p.Load()
		s.Pools = append(s.Pools, PoolStatus{p.Name, p.Limits().Concurrency, p.Limits().Queue, running, queued, overdue[p]})
	}
	slices.SortStableFunc(s.Pools, func(a, b PoolStatus) int { return cmp.Compare(a.Name, b.Name) })
}

// overdue lists the oldest first.
func (n *Node) overdue(now time.Time) map[*core.Pool][]OverdueHandler {
	overdue := make(map[*core.Pool][]OverdueHandler)
	for _, r := range n.runs.all() {
		r.mu.Lock()
		if r.stage == started && !r.returned && r.stopped(now) != nil {
			overdue[r.pool] = append(overdue[r.pool], OverdueHandler{r.op.Name, r.key.Caller, r.id, now.Sub(r.arrived)})
		}
		r.mu.Unlock()
	}
	for _, list := range overdue {
		slices.SortFunc(list, func(a, b OverdueHandler) int { return cmp.Compare(b.Age, a.Age) })
	}
	return overdue
}

// inboundRequests is this process's runs, and what else the ledger has unfinished.
func (n *Node) inboundRequests(ctx context.Context) (list []RequestStatus, err error) {
	var records []dedup.Record
	err = n.withLedger(ctx, func(ledger *dedup.Ledger) (err error) {
		records, err = ledger.Unfinished(ctx)
		return err
	})
	here := map[dedup.Key]bool{}
	for _, r := range n.runs.all() {
		if s, ok := r.status(); ok {
			list, here[r.key] = append(list, s), true
		}
	}
	for _, r := range records {
		if here[r.Key] {
			continue
		}
		s := RequestStatus{ID: r.ID, Direction: Inbound, Peer: r.Caller, Op: r.Op, State: StateRunning, Since: r.Started}
		if r.State == dedup.Interrupted {
			why := "this node stopped while it was running"
			if r.Rerunnable() {
				why += "; it runs again if its caller asks"
			}
			core.Fail(&s, &Error{Code: ErrInterrupted, Ran: RanUnknown, Message: why, Op: r.Op, ID: r.ID})
		}
		list = append(list, s)
	}
	return list, err
}

func (r *run) status() (RequestStatus, bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.stage != queued && r.stage != started {
		return RequestStatus{}, false
	}
	wall := r.node.cfg.Env.Wall
	s := RequestStatus{
		ID: r.key.ID, Direction: Inbound, Peer: r.key.Caller, Op: r.request.Op, State: StateQueued,
		Since: wall(r.arrived), Deadline: wall(r.deadline),
	}
	if r.stage == started {
		s.State = StateRunning
	}
	return s, true
}
