package transport

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/libp2p/go-libp2p/core/network"
	"github.com/libp2p/go-libp2p/core/peer"
	"github.com/libp2p/go-libp2p/p2p/protocol/circuitv2/client"
	"github.com/libp2p/go-libp2p/p2p/protocol/circuitv2/pb"
	ma "github.com/multiformats/go-multiaddr"
)

// Why a relay gave no circuit.
var (
	ErrRelayDown    = errors.New("the relay cannot be reached")
	ErrRelayRefused = errors.New("the relay has not allowed this node")
	ErrNotAtRelay   = errors.New("the peer is not at the relay")
	ErrNoRelay      = errors.New("the node there is not a relay")
)

// ToRelay reports whether the peer is a relay.
func (l *Link) ToRelay() bool { return l.Hello().Observed != "" }

// circuit is a connection through a relay, with TLS and yamux between its ends.
type circuit struct {
	upgraded
	through *Link // to the relay
}

// dialCircuit reaches id behind a relay.
func (h *Host) dialCircuit(ctx context.Context, relay Address, id PeerID) (conn, error) {
	begun := time.Now()
	l, err := h.LinkPatiently(ctx, relay)
	if err != nil {
		// Not wrapped: a wrong identity at the relay's address is not the peer's.
		return nil, fmt.Errorf("%w: %v", ErrRelayDown, explain(err, time.Since(begun))) //nolint:errorlint // As it says above.
	}
	h.history.expectDial(id, time.Since(begun)+circuitTrips*l.RTT())
	addr, err := ma.NewMultiaddr(l.remote.through(relay.Peer).multiaddr())
	if err != nil {
		return nil, err
	}
	request := l.newHopRequest(ctx)
	defer request.close()
	dialler, err := client.New(request.facade, h.tcp.upgrader)
	if err != nil {
		return nil, err
	}
	defer dialler.Close()
	begun = time.Now()
	c, err := dialler.Dial(ctx, addr, id)
	if err != nil {
		return nil, request.explain(err)
	}
	return &circuit{upgraded{c, time.Since(begun) / circuitTrips}, l}, nil
}

// reserve asks the relay at the other end of l to pass circuits on to us.
func (l *Link) reserve() error {
	ctx, cancel := context.WithTimeout(l.host.ctx, max(acceptTimeout, l.DeadAfter()))
	defer cancel()
	request := l.newHopRequest(ctx)
	defer request.close()
	if _, err := client.Reserve(ctx, request.facade, peer.AddrInfo{ID: l.peer}); err != nil {
		return request.explain(err)
	}
	return nil
}

// explain turns libp2p's error for a failed request into one of ours, where it can.
func (r *hopRequest) explain(err error) error {
	l, ctx := r.link, r.ctx
	switch {
	case l.Err() != nil:
		return fmt.Errorf("%w: %s", ErrRelayDown, l.Err().Error())
	case l.conn.IsClosed(): // The link has yet to notice.
		return fmt.Errorf("%w: %s", ErrRelayDown, lost(err).Error())
	case ctx.Err() != nil:
		return ctx.Err()
	case !l.ToRelay():
		return ErrNoRelay
	case !l.Hello().Trusted:
		return ErrRelayRefused
	case r.status == pb.Status_PERMISSION_DENIED:
		return fmt.Errorf("%w, which has not allowed it", ErrNotAtRelay)
	case r.status == pb.Status_NO_RESERVATION, r.status == pb.Status_CONNECTION_FAILED:
		return ErrNotAtRelay
	}
	return err
}

// acceptCircuit makes a link of a circuit that our relay offers on s.
func (l *Link) acceptCircuit(s network.Stream) {
	h, f := l.host, l.facade()
	listener, err := client.New(f, h.tcp.upgrader)
	if err != nil {
		_ = s.Reset()
		return
	}
	listener.Start()
	l.tasks.Go(func() {
		defer listener.Close()
		(<-f.handler)(s) // It returns once Accept has the circuit, or never will.
	})
	raw, err := listener.Listener().Accept()
	if err != nil {
		return
	}
	if c, err := h.tcp.accept(h.ctx, raw); err == nil {
		h.open(&circuit{c, l}, nil)
	}
}
