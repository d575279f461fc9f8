package node

import (
	"context"
	"maps"
	"slices"

	"github.com/wilco-p2p/wilco/node/internal/caller"
	"github.com/wilco-p2p/wilco/node/internal/outbox"
	"github.com/wilco-p2p/wilco/transport"
)


// outbound is the node's caller and its outbox.
type outbound struct {
	caller *caller.Caller
	outbox *outbox.Dispatcher
}

// openOutbound holds nothing if it fails.
func (n *Node) openOutbound() (err error) {
	cfg := caller.Config{
		Runtime: n.rt, Peers: n.peers, Pools: n.pools, Link: n.link, Listens: func() bool { return len(n.Addrs()) > 0 },
		Groups:  map[string]caller.Group{},
		Breaker: n.cfg.Breaker.rules(), Budget: n.cfg.RetryBudget.rules(), DefaultBreaker: n.cfg.Breaker == Breaker{},
	}
	for name, g := range n.cfg.Groups {
		cfg.Groups[name] = caller.Group(g)
	}
	for _, r := range n.cfg.Routes {
		cfg.Routes = append(cfg.Routes, caller.Route(r))
	}
	n.caller, err = caller.New(cfg)
	if err != nil {
		return err
	}
	n.outbox, err = outbox.NewDispatcher(outbox.Config{
		Runtime: n.rt, Caller: n.caller, Home: n.home, CallOnly: n.cfg.CallOnly, MaxSends: n.cfg.Limits.Sends, MaxBytes: n.cfg.Limits.OutboxBytes,
	})
	return err
}

func (n *Node) startSends() { n.outbox.Start() }

func (n *Node) stopSends() error { return n.outbox.Stop() }

func (n *Node) callUnrouted(ctx context.Context, peer, op string, body []byte) ([]byte, *Error) {
	return n.caller.CallUnrouted(ctx, peer, op, body)
}

// outboundSession is the caller's side of one link.
type outboundSession = caller.Session

func (n *Node) newOutboundSession(link *transport.Link) *outboundSession {
	return n.caller.NewSession(link)
}

func (n *Node) flushForgets(link *transport.Link) { caller.FlushForgets(link) }

func (n *Node) callsUnderWay() []RequestStatus { return n.caller.UnderWay() }

func (n *Node) outboundStatus(s *Status) {
	s.Outbox = OutboxStatus(n.outbox.Stats())
	for _, b := range n.caller.Breakers() {
		s.Breakers = append(s.Breakers, BreakerStatus(b))
	}
	for _, name := range slices.Sorted(maps.Keys(n.cfg.Groups)) {
		g := GroupStatus{Name: name}
		for _, m := range n.caller.Members(name) {
			g.Members = append(g.Members, MemberStatus(m))
		}
		s.Groups = append(s.Groups, g)
	}
}
