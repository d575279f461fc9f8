package caller

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/wilco-p2p/wilco/node/internal/caller/fsm"
	"github.com/wilco-p2p/wilco/node/internal/policy"
	"github.com/wilco-p2p/wilco/protocol"
	"github.com/wilco-p2p/wilco/transport"
)

const (
	// redialPause is how long a member with no link is left alone while others serve.
	redialPause = time.Second
	// headStart is how long a call that has a member waits for a dial that may
	// give it a better one. It spreads a new node's first burst.
	headStart = 200 * time.Millisecond
)

// placement is a call's place in its group. The group's mutex guards it.
type placement struct {
	member *member // that counts the call as load
	home   *member // of a keyed call
	tried  uint64  // the members at which it met an error
}

// penalty is the set of reasons not to choose a member. The smaller number is better.
type penalty uint8

const (
	otherLedger penalty = 1 << iota // it would not know of an attempt that is open
	tried
	suspect
	draining
	lacksOp
	unlinked
	broken // a breaker is open
	barred // the request might run twice
)

// pick assigns the call to the best member, and returns the link to it.
func (c *Call) pick(ctx context.Context) (*transport.Link, *protocol.Fault) {
	g, began := c.group, time.Now()
	for now := began; ; now = time.Now() {
		g.mu.Lock()
		m, least := c.best(now)
		patience := c.dialMembers(least, began, now)
		if patience <= 0 {
			link, fault, moved := m.link, m.fault, c.assign(m)
			g.mu.Unlock()
			return c.enter(link, fault, moved, now)
		}
		changed := g.changed.next()
		g.mu.Unlock()
		select {
		case <-changed:
		case <-time.After(patience):
		case <-ctx.Done():
			g.mu.Lock()
			moved := c.assign(m)
			g.mu.Unlock()
			return c.enter(nil, c.Expired(ctx), moved, now)
		}
	}
}

// enter takes a call that has moved past its new member's breakers.
func (c *Call) enter(link *transport.Link, fault *protocol.Fault, moved bool, now time.Time) (*transport.Link, *protocol.Fault) {
	if moved {
		c.releasePermit(policy.Nothing, policy.Nothing)
		if refusal := c.admit(now); refusal != nil && !c.machine.Open() {
			return nil, refusal
		}
	}
	switch {
	case c.caller.rt.Life.Err() != nil:
		return nil, errNodeClosed
	case link == nil:
		return nil, cmp.Or(fault, protocol.Faultf(protocol.Unreachable, protocol.RanNo, "no member of the group has been reached"))
	}
	return link, nil
}

// assign moves the call's load to m, which may be nil. It needs the group's mutex.
func (c *Call) assign(m *member) (moved bool) {
	old := c.place.member
	if old != nil {
		old.calls--
	}
	c.place.member = m
	if m != nil {
		c.group.turn++
		m.calls, m.turn, c.To = m.calls+1, c.group.turn, m.Target
	}
	return m != old
}

func (c *Call) unassign() {
	if g := c.group; g != nil {
		g.mu.Lock()
		defer g.mu.Unlock()
		c.assign(nil)
	}
}

// best is the member with the least penalty, load and recent use. A call stays
// where it is without a reason to move. It needs the group's mutex.
func (c *Call) best(now time.Time) (best *member, least penalty) {
	g := c.group
	if c.Request.Kind == protocol.KindKey && c.place.home == nil {
		c.place.home = g.home(c.Request.ID)
	}
	for _, m := range g.members {
		f := c.penaltyOf(m, now)
		if m.Target == c.To && (f == 0 || c.machine.Held() && f&(otherLedger|unlinked|barred) == 0) {
			return m, 0
		}
		if best == nil || cmp.Or(cmp.Compare(f, least), m.calls-best.calls, cmp.Compare(m.turn, best.turn)) < 0 {
			best, least = m, f
		}
	}
	return best, least
}

func (c *Call) penaltyOf(m *member, now time.Time) (f penalty) {
	set := func(reason penalty, has bool) {
		if has {
			f |= reason
		}
	}
	open := c.machine.Open()
	set(barred, !c.mayAsk(m))
	set(otherLedger, open && m.ledger != c.machine.Ledger())
	set(tried, c.place.tried&m.bit != 0)
	set(broken, !open && m != c.place.member && c.Breaker != nil && c.machine.Policed() && m.refuses(c.Request.Op, now))
	if !m.linked() {
		return f | unlinked
	}
	_, listed := m.link.Hello().Op(c.Request.Op)
	set(lacksOp, !listed && c.machine.Purpose() == fsm.Run)
	set(draining, m.link.Draining())
	set(suspect, m.link.Suspect())
	return f
}

// mayAsk reports whether asking m keeps the promise that a handler starts once.
// It holds for at least one member.
func (c *Call) mayAsk(m *member) bool {
	g, t, home := c.group, &c.machine, c.place.home
	bound := !t.Ledger().IsZero() && !t.Untouched() && (home != nil || !c.machine.MayRunAgain())
	switch {
	case bound && slices.ContainsFunc(g.members, func(m *member) bool { return m.ledger == t.Ledger() }):
		return m.ledger == t.Ledger()
	case bound && !t.Linked() && slices.ContainsFunc(g.members, func(m *member) bool { return m.ledger.IsZero() }):
		return m.ledger.IsZero() // an earlier process sent it, perhaps to one of these
	case home != nil:
		return m == home || !m.ledger.IsZero() && m.ledger == home.ledger || g.sharing()
	}
	return true // if it is bound its ledger is lost, which any link will show
}

// dialMembers starts the dials that are due, and says how long a call whose best
// member has this penalty should wait for one. It needs the group's mutex.
func (c *Call) dialMembers(best penalty, began, now time.Time) (patience time.Duration) {
	g, stranded := c.group, best >= unlinked
	for _, m := range g.members {
		// A call with nowhere to go has each member dialled once for it.
		owed := stranded && (m.dialEnded.Before(began) || m.returned)
		if !m.dialling && (m.returned || !m.linked() && (owed || now.Sub(m.dialEnded) >= redialPause)) {
			g.dial(m, now)
		}
		if !m.dialling || m.linked() && !stranded {
			continue
		}
		switch f := c.penaltyOf(m, now); {
		case f&broken != 0, f&barred != 0 && !m.ledger.IsZero():
		case owed && f&barred == 0:
			patience = time.Hour // until the dial ends
		case m.fault == nil && (best > 0 || m.ledger.IsZero()):
			patience = max(patience, headStart-now.Sub(m.dialBegan))
		}
	}
	return patience
}

// failOver notes an error at the call's member, and reports whether another is
// ready to be asked at once.
func (c *Call) failOver() bool {
	g := c.group
	if g == nil {
		return false
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	if m := c.place.member; m != nil {
		c.place.tried |= m.bit
	}
	m, least := c.best(time.Now())
	return least == 0 && m != c.place.member
}
