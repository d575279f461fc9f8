package node

import (
	"cmp"
	"context"
	"slices"

	"github.com/wilco-p2p/wilco/dedup"
	"github.com/wilco-p2p/wilco/node/internal/core"
	"github.com/wilco-p2p/wilco/node/internal/peers"
	"github.com/wilco-p2p/wilco/node/internal/receiver"
	"github.com/wilco-p2p/wilco/protocol"
	"github.com/wilco-p2p/wilco/transport"
)

// inbound is the node's serving half.
type inbound struct{ receiver *receiver.Receiver }

type inboundSession = receiver.Session

func (n *Node) openInbound() {
	n.receiver = receiver.New(n.rt, n.pools, authorizer{n.peers}, n.ledger)
}

func (n *Node) newInboundSession(link *transport.Link) *inboundSession {
	return n.receiver.NewSession(link)
}
func (n *Node) revokeRuns()    { n.receiver.StopRevoked() }
func (n *Node) stopQueued()    { n.receiver.Drain() }
func (n *Node) stopRuns() bool { return n.receiver.StopHandlers() }
func (n *Node) closeInbound()  { n.receiver.Close() }

// authorizer is the node's peers as its receiver sees them.
type authorizer struct{ *peers.Directory }

func (a authorizer) Granted(peer transport.PeerID) bool { return len(a.GrantOf(peer)) > 0 }

func (a authorizer) GateOf(op string) receiver.Gate {
	if op == core.OpJoin {
		return joinGate(a)
	}
	return nil
}

// joinGate lets in the join requests that have a good ticket.
type joinGate struct{ *peers.Directory }

func (g joinGate) WillRead(length int) bool { return g.ExpectsJoin(length) }

func (g joinGate) Check(peer transport.PeerID, body []byte) *protocol.Fault {
	return g.ScreenJoin(peer, body)
}

// handleJoin registers the operation by which a stranger redeems a ticket.
func (n *Node) handleJoin() {
	redeem := func(ctx context.Context, req receiver.Request) ([]byte, error) {
		return n.redeem(ctx, newRequest(&req))
	}
	n.register(&receiver.Operation{Name: core.OpJoin, Handler: redeem, Timeout: peers.JoinTimeout, Idempotent: true})
}

func (n *Node) register(op *receiver.Operation) {
	if err := n.receiver.Register(op); err != nil {
		panic("node: " + err.Error())
	}
	n.announce()
}

func (n *Node) opNames() (names []string) {
	for _, op := range n.receiver.Operations() {
		names = append(names, op.Name)
	}
	return names
}

// advertise lists the operations that HELLO shows to a peer with this grant.
func (n *Node) advertise(grant peers.Grant) (ops []protocol.Op) {
	for _, op := range n.receiver.Operations() {
		if grant.Covers(op.Name) && op.Name != core.OpJoin && op.Name != OpEcho {
			ops = append(ops, protocol.Op{Name: op.Name, Timeout: protocol.ToMillis(op.Timeout), Idempotent: op.Idempotent})
		}
	}
	return ops
}

func (n *Node) inboundStatus(s *Status) {
	pools := n.pools.All()
	for _, op := range n.receiver.Operations() {
		s.Ops = append(s.Ops, OpStatus{Op{op.Name, op.Timeout, op.Idempotent}, op.Pool().Name})
		if !slices.Contains(pools, op.Pool()) {
			pools = append(pools, op.Pool())
		}
	}
	overdue := n.receiver.Overdue()
	for _, p := range pools {
		status := PoolStatus{Name: p.Name, Concurrency: p.Limits().Concurrency, Queue: p.Limits().Queue}
		status.Running, status.Queued = p.Load()
		for _, h := range overdue[p] {
			status.Overdue = append(status.Overdue, OverdueHandler(h))
		}
		s.Pools = append(s.Pools, status)
	}
	slices.SortStableFunc(s.Pools, func(a, b PoolStatus) int { return cmp.Compare(a.Name, b.Name) })
}

// inboundRequests is this process's runs, and what else the ledger has unfinished.
func (n *Node) inboundRequests(ctx context.Context) ([]RequestStatus, error) {
	var records []dedup.Record
	err := n.withLedger(ctx, func(ledger *dedup.Ledger) (err error) {
		records, err = ledger.Unfinished(ctx)
		return err
	})
	return n.receiver.Requests(records), err
}
