// Package caller makes a node's calls. Package fsm decides what each call does
// next, and driver.go carries that out over the links. Around that core are the
// policies: routes, groups, breakers, hedges, fallbacks and steps.
//
// A Caller owns its groups, the breakers and retry budget of each peer, the registry
// of calls under way, and a Session for each link. A Call belongs to the goroutine
// that makes it, and a link's readers touch only its mailbox.
//
// Session.mu is taken before mailbox.mu. The mutexes of a group, a remote, a shard
// of the registry and the asker numbers are never held with another of this package's.
package caller

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"

	lru "github.com/hashicorp/golang-lru/v2"

	"github.com/wilco-p2p/wilco/node/internal/core"
	"github.com/wilco-p2p/wilco/node/internal/peers"
	"github.com/wilco-p2p/wilco/node/internal/policy"
	"github.com/wilco-p2p/wilco/protocol"
	"github.com/wilco-p2p/wilco/transport"
)

// Config is what a Caller needs of its node. New assumes that it is valid.
type Config struct {
	Runtime *core.Runtime
	Peers   *peers.Directory
	Pools   *core.Pools
	// Link returns the best link to a peer, and dials if there is none.
	Link func(context.Context, transport.Address) (*transport.Link, error)
	// Listens reports whether peers can dial this node.
	Listens func() bool

	Groups map[string]Group
	Routes []Route
	// Breaker and Budget are nil if they are off.
	Breaker *policy.BreakerRules
	Budget  *policy.BudgetRules
	// DefaultBreaker means that the program did not configure Breaker.
	DefaultBreaker bool
}

// Caller makes one node's calls. Its methods are safe for concurrent use.
type Caller struct {
	rt      *core.Runtime
	peers   *peers.Directory
	pools   *core.Pools
	link    func(context.Context, transport.Address) (*transport.Link, error)
	listens func() bool

	groups         map[string]*group
	routes         []Route // the least particular first
	breaker        *policy.BreakerRules
	budget         *policy.BudgetRules
	defaultBreaker bool

	replies    policy.Replies // for the fallback to the last good one
	targets    targets
	calls      registry
	askers     askerNumbers
	spareCalls sync.Pool    // of *Call
	cancels    atomic.Int64 // being delivered
}

// New fails only if a group's member cannot be resolved.
func New(cfg Config) (*Caller, error) {
	cr := &Caller{
		rt: cfg.Runtime, peers: cfg.Peers, pools: cfg.Pools, link: cfg.Link, listens: cfg.Listens,
		groups: map[string]*group{}, breaker: cfg.Breaker, budget: cfg.Budget, defaultBreaker: cfg.DefaultBreaker,
		routes: slices.SortedStableFunc(slices.Values(cfg.Routes), func(a, b Route) int { return a.rank() - b.rank() }),
	}
	cr.targets.remotes, _ = lru.New[transport.PeerID, *remote](peers.Recent) // fails only for a size below 1
	for name, members := range cfg.Groups {
		g, err := cr.newGroup(members)
		if err != nil {
			return nil, fmt.Errorf("group %q: %w", name, err)
		}
		cr.groups[name] = g
	}
	return cr, nil
}

// Decoder fails a reply that it cannot read. keep is set for the one that the call
// returns. Any others are only being checked, perhaps several at once.
type Decoder func(reply []byte, keep bool) error

// Call runs op on peer, with the options of its routes beneath opts, and returns the
// whole reply. That is invalid unless decode, which may be nil, can read it. The error
// is a *core.Error.
func (cr *Caller) Call(ctx context.Context, peer, op string, body []byte, opts []Option, decode Decoder) ([]byte, error) {
	c := cr.NewCall(&Description{
		Peer: peer, Request: protocol.Request{Op: op}, Body: body, parent: core.ParentOf(ctx), routed: true, decode: decode,
	}, opts...)
	reply, err := c.perform(ctx)
	if err == nil && decode != nil && c.Plan != nil {
		if wrong := decode(reply, true); wrong != nil { // Only a fallback's own reply has not been checked.
			return nil, core.Wrap(&core.Error{
				Code: protocol.InvalidReply, Ran: protocol.RanUnknown, Message: wrong.Error(), Peer: peer, Op: op, Partial: reply,
			}, wrong)
		}
	}
	c.recycle()
	if err != nil {
		return nil, err
	}
	return reply, nil
}

// CallUnrouted is Call for the node's own purposes, with no route or option.
func (cr *Caller) CallUnrouted(ctx context.Context, peer, op string, body []byte) ([]byte, *core.Error) {
	return cr.NewCall(&Description{Peer: peer, Request: protocol.Request{Op: op}, Body: body, parent: core.ParentOf(ctx)}).do(ctx)
}

// Stream is Call with the reply passed to yield chunk by chunk. A failure is the last pair.
func (cr *Caller) Stream(ctx context.Context, peer, op string, body []byte, opts []Option, yield func([]byte, error) bool) {
	c := cr.NewCall(&Description{
		Peer: peer, Request: protocol.Request{Op: op}, Body: body, parent: core.ParentOf(ctx), routed: true, yield: yield,
	}, opts...)
	tail, err := c.perform(ctx)
	switch {
	case c.reader.left:
	case err != nil:
		yield(nil, err)
	case len(tail) > 0:
		yield(tail, nil)
	}
}
