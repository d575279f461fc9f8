package node

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/wilco-p2p/wilco/node/internal/core"
	"github.com/wilco-p2p/wilco/protocol"
)

// Route gives options to every call of Op on Peer. Where several routes match,
// all apply: the more particular overrides the less, and the call's own options
// override both. Queued sends take no route.
type Route struct {
	// Peer is a peer or a group. A route for a peer's name also applies to calls
	// by its ID or address, and the other way round. Empty matches any, and an
	// empty Op any of the program's own.
	Peer, Op string
	// Options are any of Timeout, Share, Through, WithBreaker, Check, Hedge,
	// Fallbacks, Reserve and Meta.
	Options []CallOption
}

// plan is the policies that options gave a call. Most calls have none.
type plan struct {
	timeout   time.Duration
	share     float64
	pool      string
	check     func([]byte) error
	hedge     time.Duration
	fallbacks []Fallback
	reserve   time.Duration
	mistake   error
}

// planned is an option that edits the plan or, unless ok, fails the call.
func planned(ok bool, mistake string, edit func(*plan)) CallOption {
	return func(o *callOptions) {
		if o.plan == nil {
			o.plan = new(plan)
		}
		if edit(o.plan); !ok {
			o.plan.mistake = errors.New(mistake)
		}
	}
}

// Timeout caps the call's deadline, and stands in for the operation's own.
func Timeout(d time.Duration) CallOption {
	return planned(d > 0, "a timeout must be positive", func(p *plan) { p.timeout = d })
}

// Share gives the call only that fraction of the time that it would have had,
// so that the steps after it get theirs.
func Share(fraction float64) CallOption {
	return planned(fraction > 0 && fraction <= 1, "a share is above 0 and at most 1", func(p *plan) { p.share = fraction })
}

// Through makes the call hold a slot in one of Config.Pools. If the pool is full
// the call fails as ErrBusy, and nothing is sent.
func Through(pool string) CallOption { return planned(true, "", func(p *plan) { p.pool = pool }) }

// Check turns a reply for which f returns an error into ErrInvalidReply, which
// counts against the breaker. Stream then yields nothing until all is checked.
func Check(f func(reply []byte) error) CallOption {
	return planned(true, "", func(p *plan) { p.check = f })
}

// Hedge asks a second member of a group if the first has not replied after d,
// and takes the first reply. It does so only for an idempotent operation, with
// no key, within the retry budget. Stream then yields the reply whole, and
// Progress hears nothing.
func Hedge(d time.Duration) CallOption {
	return planned(d > 0, "a hedging delay must be positive", func(p *plan) { p.hedge = d })
}

// WithBreaker replaces Config.Breaker for the call's operation. If b is Off the
// call passes both breakers, and counts in neither.
func WithBreaker(b Breaker) CallOption {
	rules, err := b.rules()
	if err != nil {
		return planned(false, err.Error(), func(*plan) {})
	}
	return func(o *callOptions) { o.breaker = rules }
}

// initPolicies checks and builds what Config says of groups, pools and routes.
func (n *Node) initPolicies() error {
	var badBreaker, badBudget error
	n.breaker, badBreaker = n.cfg.Breaker.rules()
	n.budget, badBudget = n.cfg.RetryBudget.rules()
	if err := cmp.Or(badBreaker, badBudget, n.initGroups()); err != nil {
		return err
	}
	for _, r := range n.cfg.Routes {
		var o callOptions
		for _, opt := range r.Options {
			opt(&o)
		}
		err := n.checkPlan(o.plan)
		if o.keyed || o.stepped || o.info != nil || o.degraded != nil {
			err = errors.New("the options Key, Step, Report and AcceptDegraded belong to one call")
		}
		if err != nil {
			return fmt.Errorf("the route to %q on %q: %w", r.Op, r.Peer, err)
		}
	}
	n.routes = slices.SortedStableFunc(slices.Values(n.cfg.Routes), func(a, b Route) int { return a.rank() - b.rank() })
	return nil
}

// takes reports whether a call of op on peer takes the route.
func (n *Node) takes(r *Route, peer, op string) bool {
	switch {
	case r.Op != op && (r.Op != "" || core.Reserved(op)):
		return false
	case r.Peer == "" || r.Peer == peer:
		return true
	case n.groups[peer] != nil || n.groups[r.Peer] != nil:
		return false
	}
	return n.samePeer(peer, r.Peer)
}

// rank is higher for the more particular route.
func (r *Route) rank() int { return 2*min(len(r.Peer), 1) + min(len(r.Op), 1) }

func (n *Node) checkPlan(p *plan) error {
	switch {
	case p == nil:
		return nil
	case p.pool != "" && n.pools.Named(p.pool) == nil:
		return fmt.Errorf("there is no pool %q in Config.Pools", p.pool)
	}
	return p.mistake
}

// routedCall is newCall with the options of its routes beneath its own.
func (n *Node) routedCall(peer, op string, body []byte, opts []CallOption) *call {
	c := n.newCall(peer, op, body, nil)
	for i := range n.routes {
		if r := &n.routes[i]; n.takes(r, peer, op) {
			c.apply(r.Options)
		}
	}
	c.ownMeta = false
	if c.plan == nil && len(opts) == 0 {
		return c
	}
	var routed []Fallback
	if c.plan != nil {
		routed, c.plan.fallbacks = c.plan.fallbacks, nil
	}
	c.apply(opts)
	switch p := c.plan; {
	case p == nil:
	case p.fallbacks == nil && c.degraded != nil:
		p.fallbacks = routed
	case len(p.fallbacks) > 0 && c.degraded == nil:
		p.mistake = errors.New("a call with Fallbacks needs AcceptDegraded, which tells when one was used")
		p.fallbacks = nil
	}
	return c
}

// perform is do with the policies that may take more than one call.
func (c *call) perform(ctx context.Context) ([]byte, *Error) {
	if c.degraded != nil {
		*c.degraded = Degraded{}
	}
	if c.plan != nil && len(c.plan.fallbacks) > 0 {
		return c.degrade(ctx)
	}
	end := c.try(ctx)
	return end.reply, end.err
}

// try makes the call, and sees to it that a degraded reply is known as one.
func (c *call) try(ctx context.Context) finish {
	end := finish{call: c}
	if c.plan != nil && c.hedgeable() {
		end = c.race(ctx)
	} else {
		end.reply, end.err = c.do(ctx)
	}
	if end.err == nil && len(end.call.result.Meta) > 0 {
		end.heedMark(ctx)
	}
	return end
}

// whole reports whether the plan needs all of a reply before any is handed over.
func (p *plan) whole() bool { return p != nil && (p.check != nil || p.hedge > 0) }

// allot sets the call's deadline from the latest that it could be.
func (c *call) allot(latest time.Time) {
	p := c.plan
	c.deadline = latest
	if p == nil {
		return
	}
	left := latest.Sub(c.start)
	if p.share > 0 {
		left = time.Duration(float64(left) * p.share)
	}
	if p.timeout > 0 {
		left = min(left, p.timeout)
	}
	c.lastChance = c.start.Add(left)
	left -= p.keepBack(left)
	if p.pool != "" {
		left = min(left, c.node.pools.Named(p.pool).Timeout)
	}
	c.deadline = c.start.Add(left)
}

// validate puts a reply to the caller's checks, and gives the breakers their verdict.
func (c *call) validate(reply []byte) ([]byte, *Error) {
	var wrong error
	if c.decode != nil {
		wrong = c.decode(reply)
	}
	if wrong == nil && c.plan != nil && c.plan.check != nil {
		wrong = c.plan.check(reply)
	}
	if wrong == nil {
		c.settle(c.judge(nil))
		return reply, nil
	}
	f := protocol.Faultf(ErrInvalidReply, RanYes, "%v", wrong)
	c.settle(c.judge(f))
	err := c.errorOf(f, RanYes)
	err.Partial = reply
	return nil, err
}
