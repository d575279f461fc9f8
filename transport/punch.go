package transport

import (
	"context"
	"errors"
	"slices"
	"sync"

	"github.com/libp2p/go-libp2p/core/network"
	"github.com/libp2p/go-libp2p/p2p/protocol/holepunch"
	ma "github.com/multiformats/go-multiaddr"
)

// observedAt is where l's relay sees our UDP socket now. A TCP link to the relay
// cannot show that. Such a link may be due only to a lost packet, so QUIC is tried again.
func (l *Link) observedAt() []endpoint {
	h, relay := l.host, l.circuit.through
	select {
	case h.observing <- struct{}{}:
		defer func() { <-h.observing }()
	case <-l.Done():
		return nil
	}
	if best := h.serving(relay.peer); relay.remote.tcp && (best == nil || best.remote.tcp) {
		relay.dialBeside(slices.Concat(relay.dialled, h.book.lookup(relay.peer)))
	}
	if best := h.serving(relay.peer); relay.remote.tcp && best != nil {
		relay = best
	}
	// A QUIC link outlives a change of our address. A relay that has seen one sends
	// a new HELLO ahead of its PONG.
	relay.verify(l.ctx)
	return parseEndpoints([]string{relay.Hello().Observed})
}

func (l *Link) punch() {
	err := l.withPuncher(func(puncher *holepunch.Service, _ network.StreamHandler) error {
		return puncher.DirectConnect(l.peer)
	})
	if err != nil && l.Err() == nil {
		l.host.config.Logger.Debug("the link stays relayed", "peer", l.peer, "reason", err)
	}
}

func (l *Link) answerPunch(s network.Stream) {
	err := l.withPuncher(func(_ *holepunch.Service, answer network.StreamHandler) error {
		answer(s)
		return nil
	})
	if err != nil {
		_ = s.Reset()
	}
}

// withPuncher runs libp2p's hole puncher on this link, for as long as use takes.
func (l *Link) withPuncher(use func(*holepunch.Service, network.StreamHandler) error) error {
	// Where the relay sees us comes first, and then where a neighbour would.
	ours := toMultiaddrs(l.punchable(append(l.observedAt(), l.host.reachableAt()...)))
	if len(ours) == 0 {
		return errors.New("this node has no UDP address")
	}
	f := l.facade()
	f.connect = l.punchAt
	puncher, err := holepunch.NewService(f, noIdentify{}, func() []ma.Multiaddr { return slices.Clone(ours) },
		holepunch.DirectDialTimeout(max(punchTimeout, 3*l.RTT())))
	if err != nil {
		return err
	}
	defer puncher.Close()
	return use(puncher, <-f.handler)
}

// punchable keeps the QUIC addresses: only they share the port on which we listen.
func (l *Link) punchable(endpoints []endpoint) []endpoint {
	return l.usable(distinct(slices.DeleteFunc(endpoints, func(e endpoint) bool {
		return e.tcp || e.relayed() || !e.ip().IsValid()
	})))
}

// punchAt sends to all of the peer's addresses at once. ctx says whether we dial
// or only open our router for the peer, which then counts as the dialler (L1).
func (l *Link) punchAt(ctx context.Context, at []endpoint) error {
	if l.Superseded() {
		return nil
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(l.ctx, cancel)()
	_, dials, _ := network.GetSimultaneousConnect(ctx)
	var tries sync.WaitGroup
	var first sync.Once
	failure := errors.New("no packet got through")
	for _, e := range l.punchable(at) {
		tries.Go(func() {
			c, err := l.host.quic.dial(ctx, e, l.peer)
			if err != nil {
				return
			}
			won := false
			first.Do(func() { won, failure = true, nil })
			switch cancel(); {
			case !dials:
				l.host.open(c, nil) // The dialler chooses, if it has several.
			case won:
				l.host.open(c, []endpoint{e})
			default:
				_ = c.Close()
			}
		})
	}
	tries.Wait()
	return failure
}
