package links

import (
	"github.com/wilco-p2p/wilco/node/internal/core"
	"github.com/wilco-p2p/wilco/node/internal/peers"
	"github.com/wilco-p2p/wilco/node/internal/receiver"
	"github.com/wilco-p2p/wilco/protocol"
	"github.com/wilco-p2p/wilco/transport"
)

// Authorizer is the node's peers as its receiver sees them.
type Authorizer struct{ *peers.Directory }

// Granted reports whether peer may call anything.
func (a Authorizer) Granted(peer transport.PeerID) bool { return len(a.GrantOf(peer)) > 0 }

// GateOf is the gate of an operation that needs no grant, or nil.
func (a Authorizer) GateOf(op string) receiver.Gate {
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
