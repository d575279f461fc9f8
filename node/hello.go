package node

import (
	"context"

	"github.com/wilco-p2p/wilco/node/internal/core"
	"github.com/wilco-p2p/wilco/protocol"
	"github.com/wilco-p2p/wilco/transport"
)

// greeter is the node as its transport sees it.
type greeter struct{ *Node }

func (g greeter) Trusted(peer transport.PeerID) bool { return g.peers.Known(peer) }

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
	grant := g.peers.GrantOf(peer)
	hello.Ledger = g.ledger.ID()
	for _, id := range g.ledger.Former() {
		hello.Former = hello.Former.Append(id)
	}
	hello.Trusted = len(grant) > 0
	hello.Retention.Grace = protocol.ToMillis(g.ledger.Grace())
	hello.Retention.Keys = protocol.ToMillis(g.ledger.KeyRetention())
	hello.Ops = g.advertise(grant)
	return hello
}

func (g greeter) Linked(link *transport.Link) transport.Receiver {
	if g.rt.Draining() {
		link.Post(&protocol.GoAway{Code: protocol.Draining})
	}
	peer := link.Peer().String()
	g.rt.Emit(&Event{Kind: EventLinked, Peer: peer})
	return &demux{g.newOutboundSession(link), g.newInboundSession(link), g.rt, peer}
}

// demux gives each of a link's frames to the side of the node that it is for.
type demux struct {
	*outboundSession
	in   *inboundSession
	rt   *core.Runtime
	peer string
}

func (d *demux) Receive(f protocol.Frame, body *transport.Body) {
	switch f.(type) {
	case *protocol.Accepted, *protocol.Chunk, *protocol.Result:
		d.outboundSession.Receive(f, body)
	default:
		d.in.Receive(f, body)
	}
}

func (d *demux) Closed(err error) {
	d.outboundSession.Closed(err)
	f := core.FaultOf(context.Background(), err)
	d.rt.Emit(&Event{Kind: EventUnlinked, Peer: d.peer, Err: &Error{Code: f.Code, Message: f.Message}})
}
