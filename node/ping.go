package node

import (
	"cmp"
	"context"
	"errors"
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
	pong, err := n.ping(ctx, peer)
	if err != nil {
		f := faultOf(ctx, err)
		return Pong{}, &Error{Code: f.Code, Ran: RanNo, Message: f.Message, Peer: peer}
	}
	return pong, nil
}

func (n *Node) ping(ctx context.Context, peer string) (Pong, error) {
	to, err := n.peers.resolve(peer)
	if err != nil {
		return Pong{}, protocol.Faultf(ErrBadRequest, RanNo, "%v", err)
	}
	link, err := n.linkBy(ctx, to, (*transport.Host).LinkPatiently)
	if err != nil {
		return Pong{}, err
	}
	rtt, err := link.Ping(ctx)
	hello := link.Hello()
	pong := Pong{Peer: to.id, RTT: rtt, Addr: link.Addr(), Relayed: link.Relayed(), Trusted: hello.Trusted, Relay: link.ToRelay(), Draining: link.Draining()}
	for _, op := range hello.Ops {
		pong.Ops = append(pong.Ops, Op{op.Name, cmp.Or(op.Timeout.Duration(), protocol.DefaultTimeout), op.Idempotent})
	}
	return pong, err
}

// link returns the best link to a peer, dialling if there is none.
func (n *Node) link(ctx context.Context, to *target) (*transport.Link, error) {
	return n.linkBy(ctx, to, (*transport.Host).Link)
}

func (n *Node) linkBy(ctx context.Context, to *target, find func(*transport.Host, context.Context, transport.Address) (*transport.Link, error)) (*transport.Link, error) {
	host := n.host.Load()
	if host == nil {
		return nil, protocol.Faultf(ErrClosed, RanNo, "this node has not been started")
	}
	link, err := find(host, ctx, to.Address)
	if err != nil && n.life.Err() != nil {
		return nil, protocol.Faultf(ErrClosed, RanNo, "%s", errClosed.Message)
	}
	return link, err
}

// faultOf names the failure of a link, or the end of ctx if that came first.
func faultOf(ctx context.Context, err error) *protocol.Fault {
	if ctx.Err() != nil {
		return contextFault(ctx)
	}
	if f, ok := err.(*protocol.Fault); ok { //nolint:errorlint // a wrapped one has more to say
		return f
	}
	for _, code := range []Code{ErrWrongPeer, ErrProtocol, ErrTooLarge, ErrBadRequest} {
		if errors.Is(err, code) {
			return protocol.Faultf(code, RanNo, "%v", err)
		}
	}
	return protocol.Faultf(ErrUnreachable, RanNo, "%v", err)
}

// contextFault says why ctx ended.
func contextFault(ctx context.Context) *protocol.Fault {
	if errors.Is(ctx.Err(), context.DeadlineExceeded) {
		return protocol.Faultf(ErrDeadline, RanNo, "time ran out")
	}
	return protocol.Faultf(ErrCancelled, RanNo, "%s", reasonOf(context.Cause(ctx)))
}

// reasonOf is the text that a cancel carries, unchanged, down a chain. The cause
// may be the failure of a call to another peer, which is not this one's to know.
func reasonOf(cause error) string {
	if e, ok := errors.AsType[*Error](cause); ok {
		if e.Peer != "" {
			return "another call failed: " + string(e.Code)
		}
		return e.Message
	}
	if f, ok := errors.AsType[*protocol.Fault](cause); ok {
		return f.Message
	}
	if errors.Is(cause, context.Canceled) {
		return "the caller cancelled"
	}
	return cause.Error()
}
