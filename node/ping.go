package node

import (
	"cmp"
	"context"
	"time"

	"github.com/wilco-p2p/wilco/protocol"
	"github.com/wilco-p2p/wilco/transport"
)

// Pong is a peer's answer to Ping.
type Pong struct {
	// Peer is its peer ID.
	Peer string
	RTT  time.Duration
	// Addr is the transport and address of the link.
	Addr    string
	Relayed bool
	// Trusted means that the peer has granted this node something, and Ops are
	// the operations that this node may call.
	Trusted bool
	Ops     []Op
	// Relay means that the peer is one.
	Relay bool
	// Draining means that the peer is shutting down.
	Draining bool
}

// Ping measures one round trip to peer, dialling it first if need be. It waits
// twice Config.DialTimeout for a silent address, and works on a peer that has not
// allowed this node.
func (n *Node) Ping(ctx context.Context, peer string) (Pong, error) {
	link, rtt, err := n.links.Ping(ctx, peer)
	if err != nil {
		return Pong{}, err
	}
	hello := link.Hello()
	pong := Pong{
		Peer: link.Peer().String(), RTT: rtt, Addr: link.Addr(), Relayed: link.Relayed(),
		Trusted: hello.Trusted, Relay: link.ToRelay(), Draining: link.Draining(),
	}
	for _, op := range hello.Ops {
		pong.Ops = append(pong.Ops, Op{op.Name, cmp.Or(op.Timeout.Duration(), protocol.DefaultTimeout), op.Idempotent})
	}
	return pong, nil
}

// Probe tries each of the ways to peer, and says what came of it. A way that is
// silent takes up to 10 s.
func (n *Node) Probe(ctx context.Context, peer string) ([]transport.Path, error) {
	return n.links.Probe(ctx, peer)
}
