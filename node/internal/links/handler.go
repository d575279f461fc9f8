package links

import (
	"context"

	"github.com/wilco-p2p/wilco/node/internal/caller"
	"github.com/wilco-p2p/wilco/node/internal/core"
	"github.com/wilco-p2p/wilco/node/internal/receiver"
	"github.com/wilco-p2p/wilco/protocol"
	"github.com/wilco-p2p/wilco/transport"
)

// handler is the node as its transport sees it.
type handler struct{ *Links }

func (h handler) Trusted(peer transport.PeerID) bool { return h.Peers.Known(peer) }

func (h handler) Hello(peer transport.PeerID) *protocol.Hello {
	limits := h.Runtime.Limits
	hello := &protocol.Hello{Limits: protocol.Limits{
		Body:      uint64(limits.Body),
		Header:    protocol.MaxHeader,
		Hops:      uint64(limits.Hops),
		PeerBytes: uint64(limits.PeerBytes),
		NodeBytes: uint64(limits.NodeBytes),
	}}
	if h.Ledger == nil {
		return hello
	}
	grant := h.Peers.GrantOf(peer)
	hello.Ledger = h.Ledger.ID()
	for _, id := range h.Ledger.Former() {
		hello.Former = hello.Former.Append(id)
	}
	hello.Trusted = len(grant) > 0
	hello.Retention.Grace = protocol.ToMillis(h.Ledger.Grace())
	hello.Retention.Keys = protocol.ToMillis(h.Ledger.KeyRetention())
	for _, op := range h.Receiver.Operations() {
		if grant.Covers(op.Name) && op.Name != core.OpJoin && op.Name != core.OpEcho {
			hello.Ops = append(hello.Ops, protocol.Op{Name: op.Name, Timeout: protocol.ToMillis(op.Timeout), Idempotent: op.Idempotent})
		}
	}
	return hello
}

func (h handler) Linked(link *transport.Link) transport.Receiver {
	if h.Runtime.Draining() {
		link.Post(&protocol.GoAway{Code: protocol.Draining})
	}
	peer := link.Peer().String()
	h.Runtime.Emit(&core.Event{Kind: core.EventLinked, Peer: peer})
	return &demux{h.Caller.NewSession(link), h.Receiver.NewSession(link), h.Runtime, peer}
}

// demux gives each of a link's frames to the side of the node that it is for.
type demux struct {
	*caller.Session
	in   *receiver.Session
	rt   *core.Runtime
	peer string
}

func (d *demux) Receive(f protocol.Frame, body *transport.Body) {
	switch f.(type) {
	case *protocol.Accepted, *protocol.Chunk, *protocol.Result:
		d.Session.Receive(f, body)
	default:
		d.in.Receive(f, body)
	}
}

func (d *demux) Closed(err error) {
	d.Session.Closed(err)
	f := core.FaultOf(context.Background(), err)
	d.rt.Emit(&core.Event{Kind: core.EventUnlinked, Peer: d.peer, Err: &core.Error{Code: f.Code, Message: f.Message}})
}
