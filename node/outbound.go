package node

import (
	"context"
	"errors"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	lru "github.com/hashicorp/golang-lru/v2"

	"github.com/wilco-p2p/wilco/node/internal/peers"
	"github.com/wilco-p2p/wilco/node/internal/policy"
	"github.com/wilco-p2p/wilco/transport"
)

// outbound is the node's caller and its outbox.
type outbound struct {
	groups  map[string]*group
	routes  []Route
	breaker *policy.BreakerRules // nil if off
	budget  *policy.BudgetRules  // nil if off
	replies policy.Replies

	targets    targets
	calls      calls
	courier    courier
	inquirers  inquirers
	spareCalls sync.Pool // of *call
	askers     atomic.Uint64
	cancels    atomic.Int64 // being delivered
}

// openOutbound holds nothing if it fails.
func (n *Node) openOutbound() error {
	n.targets.remotes, _ = lru.New[transport.PeerID, *remote](peers.Recent) // fails only for a size below 1
	if err := n.initPolicies(); err != nil {
		return err
	}
	if err := n.courier.init(n); err != nil {
		return errors.Join(err, n.courier.stop())
	}
	return nil
}

func (n *Node) startSends() { n.courier.start() }

func (n *Node) stopSends() error { return n.courier.stop() }

func (n *Node) callUnrouted(ctx context.Context, peer, op string, body []byte) ([]byte, *Error) {
	return n.newCall(peer, op, body, nil).do(ctx)
}

// outboundSession is the caller's side of one link.
type outboundSession = session

func (n *Node) newOutboundSession(link *transport.Link) *outboundSession {
	if r, ok := n.targets.remotes.Peek(link.Peer()); ok && !link.Hello().Ledger.IsZero() {
		n.welcomeBack(r)
	}
	return newSession(n, link)
}

// flushForgets sends the FORGET that a closing node still owes over link.
func (n *Node) flushForgets(link *transport.Link) { sessionOf(link).flush() }

func (n *Node) callsUnderWay() (list []RequestStatus) {
	n.calls.each(func(c *call) {
		list = append(list, RequestStatus{
			ID: c.request.ID, Direction: Outbound, Peer: c.listing.peer, Op: c.request.Op, State: c.box.state(), Since: c.wallStart,
		})
	})
	return list
}

func (n *Node) outboundStatus(s *Status) {
	s.Breakers, s.Outbox = n.breakerStatus(time.Now()), OutboxStatus(n.courier.stats())
	for _, name := range slices.Sorted(maps.Keys(n.groups)) {
		s.Groups = append(s.Groups, GroupStatus{name, n.groups[name].status()})
	}
}
