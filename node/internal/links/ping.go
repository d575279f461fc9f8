package links

import (
	"context"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/wilco-p2p/wilco/node/internal/core"
	"github.com/wilco-p2p/wilco/node/internal/peers"
	"github.com/wilco-p2p/wilco/protocol"
	"github.com/wilco-p2p/wilco/transport"
)

const (
	checksAtOnce = 256
	checkTimeout = time.Minute
)

// Ping measures one round trip to peer, which it dials patiently if need be.
func (l *Links) Ping(ctx context.Context, peer string) (link *transport.Link, rtt time.Duration, _ error) {
	to, err := l.Peers.Resolve(peer)
	if err != nil {
		return nil, 0, failure(peer, protocol.Faultf(protocol.BadRequest, protocol.RanNo, "%v", err))
	}
	link, err = l.linkBy(ctx, to.Address, (*transport.Host).LinkPatiently)
	if err == nil {
		rtt, err = link.Ping(ctx)
	}
	if err != nil {
		return nil, 0, failure(peer, core.FaultOf(ctx, err))
	}
	return link, rtt, nil
}

// Probe tries each of the ways to peer.
func (l *Links) Probe(ctx context.Context, peer string) ([]transport.Path, error) {
	to, err := l.Peers.Resolve(peer)
	if err != nil {
		return nil, failure(peer, protocol.Faultf(protocol.BadRequest, protocol.RanNo, "%v", err))
	}
	host := l.host.Load()
	if host == nil {
		return nil, failure(peer, errNotStarted)
	}
	return host.Probe(ctx, to.Address), nil
}

func failure(peer string, f *protocol.Fault) error {
	return &core.Error{Code: f.Code, Ran: protocol.RanNo, Message: f.Message, Peer: peer}
}

// The states of a peer's Health.
const (
	Alive   = "alive"
	Suspect = "suspect"
	Down    = "down"
)

// Health is whether a peer answers. Link is the transport and address that did, and
// Problem is why none did.
type Health struct {
	State         string
	RTT           time.Duration
	Relayed       bool
	Link, Problem string
}

// Check pings the peers, and returns their health in the same order.
func (l *Links) Check(ctx context.Context, list []peers.Entry) []Health {
	linked := map[string]*transport.Link{}
	for _, link := range l.Open() {
		if id := link.Peer().String(); linked[id] == nil || linked[id].Relayed() || !link.Relayed() {
			linked[id] = link
		}
	}
	health := make([]Health, len(list))
	var checks errgroup.Group
	checks.SetLimit(checksAtOnce)
	for i, p := range list {
		checks.Go(func() error {
			l.check(ctx, &health[i], p.Address, linked[p.ID])
			return nil
		})
	}
	_ = checks.Wait() // none fails
	return health
}

// check tries link first, if there is one: a peer that only calls cannot be dialled.
func (l *Links) check(ctx context.Context, p *Health, address string, link *transport.Link) {
	ctx, cancel := context.WithTimeout(ctx, checkTimeout)
	defer cancel()
	if link != nil && p.measure(ctx, link) {
		return
	}
	to, err := l.Peers.Resolve(address)
	if err == nil {
		link, err = l.Link(ctx, to.Address)
	}
	if err == nil && p.measure(ctx, link) {
		return
	}
	if err == nil {
		err = link.Err()
	}
	p.State, p.Problem = Down, core.FaultOf(ctx, err).Message
}

// measure reports whether the link is still open.
func (p *Health) measure(ctx context.Context, link *transport.Link) bool {
	ctx, cancel := context.WithTimeout(ctx, link.Patience())
	defer cancel()
	rtt, err := link.Ping(ctx)
	switch {
	case err == nil:
		p.State, p.RTT = Alive, rtt
	case link.Err() == nil:
		p.State, p.Problem = Suspect, "its answer to a ping is overdue"
	default:
		return false
	}
	p.Link, p.Relayed = link.Addr(), link.Relayed()
	return true
}
