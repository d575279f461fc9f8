package node

import (
	"cmp"
	"context"
	"time"

	"github.com/wilco-p2p/wilco/node/internal/core"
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
	pong, err := n.ping(ctx, peer)
	if err != nil {
		f := core.FaultOf(ctx, err)
		return Pong{}, &Error{Code: f.Code, Ran: RanNo, Message: f.Message, Peer: peer}
	}
	return pong, nil
}

func (n *Node) ping(ctx context.Context, peer string) (Pong, error) {
	to, err := n.peers.Resolve(peer)
	if err != nil {
		return Pong{}, protocol.Faultf(ErrBadRequest, RanNo, "%v", err)
	}
	link, err := n.linkBy(ctx, to.Address, (*transport.Host).LinkPatiently)
	if err != nil {
		return Pong{}, err
	}
	rtt, err := link.Ping(ctx)
	hello := link.Hello()
	pong := Pong{Peer: to.ID, RTT: rtt, Addr: link.Addr(), Relayed: link.Relayed(), Trusted: hello.Trusted, Relay: link.ToRelay(), Draining: link.Draining()}
	for _, op := range hello.Ops {
		pong.Ops = append(pong.Ops, Op{Name: op.Name, Timeout: cmp.Or(op.Timeout.Duration(), protocol.DefaultTimeout), Idempotent: op.Idempotent})
	}
	return pong, err
}

// link returns the best link to a peer, dialling if there is none.
func (n *Node) link(ctx context.Context, to transport.Address) (*transport.Link, error) {
	return n.linkBy(ctx, to, (*transport.Host).Link)
}

func (n *Node) linkBy(ctx context.Context, to transport.Address, find func(*transport.Host, context.Context, transport.Address) (*transport.Link, error)) (*transport.Link, error) {
	host := n.host.Load()
	if host == nil {
		return nil, protocol.Faultf(ErrClosed, RanNo, "this node has not been started")
	}
	link, err := find(host, ctx, to)
	if err != nil && n.rt.Life.Err() != nil {
		return nil, protocol.Faultf(ErrClosed, RanNo, "%s", core.ErrNodeClosed.Message)
	}
	return link, err
}
