package transport

import (
	"context"
	"errors"

	"github.com/libp2p/go-libp2p/core/network"
	"github.com/libp2p/go-libp2p/p2p/protocol/circuitv2/relay"
	ma "github.com/multiformats/go-multiaddr"
)

// relayService joins the links of allowed peers into circuits. What passes along
// one is encrypted between its ends.
type relayService struct {
	*relay.Relay
	host  *Host
	serve network.StreamHandler
}

func newRelayService(h *Host) (r *relayService, err error) {
	r = &relayService{host: h}
	f := h.facade()
	f.open = r.open
	// With no Limit a circuit may last for ever and carry any amount. Any number
	// of peers may share an address: only allowed ones get this far.
	r.Relay, err = relay.New(f, relay.WithACL(r), relay.WithResources(relay.Resources{
		ReservationTTL:        reservationLife,
		MaxReservations:       maxReservations,
		MaxReservationsPerIP:  maxReservations,
		MaxReservationsPerASN: maxReservations,
		MaxCircuits:           maxCircuits,
		BufferSize:            relayBuffer,
	}))
	if err != nil {
		return nil, err
	}
	r.serve = <-f.handler
	return r, nil
}

// open reaches the process that serves as a peer, and not one that only calls.
func (r *relayService) open(ctx context.Context, to PeerID, protocol string) (network.Stream, error) {
	l := r.host.serving(to)
	if l == nil || l.Relayed() {
		return nil, errors.New("the peer has no link to this relay")
	}
	signal(l.probeNow) // If the peer is gone, the caller finds out within seconds.
	l.announce()
	return l.openFor(ctx, protocol)
}

func (r *relayService) allows(id PeerID) bool { return r.host.config.Handler.Hello(id).Trusted }

// AllowReserve implements relay.ACLFilter.
func (r *relayService) AllowReserve(id PeerID, _ ma.Multiaddr) bool { return r.allows(id) }

// AllowConnect implements relay.ACLFilter.
func (r *relayService) AllowConnect(from PeerID, _ ma.Multiaddr, to PeerID) bool {
	return r.allows(from) && r.allows(to)
}

// serveHop answers a peer that wants a reservation or a circuit.
func (l *Link) serveHop(s network.Stream) {
	select {
	case <-l.ready:
		l.announce() // Its router may have given it another address.
		l.host.relay.serve(s)
	case <-l.Done():
	}
}
