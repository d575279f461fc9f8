package node

import (
	"github.com/wilco-p2p/wilco/protocol"
	"github.com/wilco-p2p/wilco/transport"
)

// greeter is the node as its transport sees it.
type greeter struct{ *Node }

func (g greeter) Trusted(peer transport.PeerID) bool { return g.peers.known(peer) }

func (g greeter) Hello(peer transport.PeerID) *protocol.Hello {
	limits := g.cfg.Limits
	hello := &protocol.Hello{Limits: protocol.Limits{
		Body:      uint64(limits.Body),
		Header:    protocol.MaxHeader,
		Hops:      uint64(limits.Hops),
		PeerBytes: uint64(limits.PeerBytes),
		NodeBytes: uint64(limits.NodeBytes),
	}}
	if g.ledger == nil {
		return hello
	}
	grant := g.peers.grant(peer)
	hello.Ledger = g.ledger.ID()
	for _, id := range g.ledger.Former() {
		hello.Former = hello.Former.Append(id)
	}
	hello.Trusted = len(grant) > 0
	hello.Retention.Grace = protocol.ToMillis(g.ledger.Grace())
	hello.Retention.Keys = protocol.ToMillis(g.ledger.KeyRetention())
	for _, op := range g.ops.sorted() {
		if grant.covers(op.Name) && op.Name != opJoin && op.Name != OpEcho {
			hello.Ops = append(hello.Ops, protocol.Op{Name: op.Name, Timeout: protocol.ToMillis(op.Timeout), Idempotent: op.Idempotent})
		}
	}
	return hello
}

func (g greeter) Linked(link *transport.Link) transport.Receiver {
	s := newSession(g.Node, link)
	if g.draining.Load() {
		link.Post(&protocol.GoAway{Code: protocol.Draining})
	}
	g.emit(&Event{Kind: EventLinked, Peer: s.peer})
	if r, ok := g.peers.remotes.Peek(link.Peer()); ok && !link.Hello().Ledger.IsZero() {
		g.welcomeBack(r)
	}
	return s
}
