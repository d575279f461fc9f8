package node

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/wilco-p2p/wilco/node/internal/core"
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

// seat is a call's place in a group. The group's mutex guards it.
type seat struct {
	group  *group
	member *member // that counts the call as load
	home   *member // of a keyed call
	tried  uint64  // the members at which it met a setback
}

// flaws are the reasons not to choose a member. The smaller number is better.
type flaws uint8

const (
	otherLedger flaws = 1 << iota // it would not know of an attempt that is open
	tried
	suspect
	draining
	lacksOp
	unlinked
	broken // a breaker is open
	barred // the request might run twice
)

// pick seats the call at the best member, and returns the link to it.
func (c *call) pick(ctx context.Context) (*transport.Link, *protocol.Fault) {
	g, began := c.seat.group, time.Now()
	for now := began; ; now = time.Now() {
		g.mu.Lock()
		m, flaws := c.best(now)
		patience := c.dialMembers(flaws, began, now)
		if patience <= 0 {
			link, fault, moved := m.link, m.fault, c.sit(m)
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
			moved := c.sit(m)
			g.mu.Unlock()
			return c.enter(nil, c.expired(ctx), moved, now)
		}
	}
}

// enter takes a call that has moved past its new member's breakers.
func (c *call) enter(link *transport.Link, fault *protocol.Fault, moved bool, now time.Time) (*transport.Link, *protocol.Fault) {
	if moved {
		c.settle(policy.Nothing, policy.Nothing)
		if refusal := c.admit(now); refusal != nil && !c.tally.open() {
			return nil, refusal
		}
	}
	switch {
	case c.node.rt.Life.Err() != nil:
		return nil, protocol.Faultf(ErrClosed, RanNo, "%s", core.ErrNodeClosed.Message)
	case link == nil:
		return nil, cmp.Or(fault, protocol.Faultf(ErrUnreachable, RanNo, "no member of the group has been reached"))
	}
	return link, nil
}

// sit moves the call's load to m, which may be nil. It needs the group's mutex.
func (c *call) sit(m *member) (moved bool) {
	old := c.seat.member
	if old != nil {
		old.calls--
	}
	if c.seat.member = m; m != nil {
		c.seat.group.turn++
		m.calls, m.turn, c.to = m.calls+1, c.seat.group.turn, m.target
	}
	return m != old
}

func (c *call) unseat() {
	if g := c.seat.group; g != nil {
		g.mu.Lock()
		defer g.mu.Unlock()
		c.sit(nil)
	}
}

// best is the member with the least flaws, load and recent use. A call stays
// where it is without a reason to move. It needs the group's mutex.
func (c *call) best(now time.Time) (best *member, least flaws) {
	g := c.seat.group
	if c.request.Kind == protocol.KindKey && c.seat.home == nil {
		c.seat.home = g.home(c.request.ID)
	}
	for _, m := range g.members {
		f := c.flawsOf(m, now)
		if m.target == c.to && (f == 0 || c.tally.held && f&(otherLedger|unlinked|barred) == 0) {
			return m, 0
		}
		if best == nil || cmp.Or(cmp.Compare(f, least), m.calls-best.calls, cmp.Compare(m.turn, best.turn)) < 0 {
			best, least = m, f
		}
	}
	return best, least
}

func (c *call) flawsOf(m *member, now time.Time) (f flaws) {
	set := func(flaw flaws, has bool) {
		if has {
			f |= flaw
		}
	}
	open := c.tally.open()
	set(barred, !c.mayAsk(m))
	set(otherLedger, open && m.ledger != c.tally.ledger)
	set(tried, c.seat.tried&m.bit != 0)
	set(broken, !open && m != c.seat.member && c.breaker != nil && c.policed() && m.refuses(c.request.Op, now))
	if !m.linked() {
		return f | unlinked
	}
	_, listed := m.link.Hello().Op(c.request.Op)
	set(lacksOp, !listed && c.purpose == toRun)
	set(draining, m.link.Draining())
	set(suspect, m.link.Suspect())
	return f
}

// mayAsk reports whether asking m keeps the promise that a handler starts once.
// It holds for at least one member.
func (c *call) mayAsk(m *member) bool {
	g, t, home := c.seat.group, &c.tally, c.seat.home
	bound := !t.ledger.IsZero() && !t.untouched() && (home != nil || !c.mayRunAgain())
	switch {
	case bound && slices.ContainsFunc(g.members, func(m *member) bool { return m.ledger == t.ledger }):
		return m.ledger == t.ledger
	case bound && t.link == 0 && slices.ContainsFunc(g.members, func(m *member) bool { return m.ledger.IsZero() }):
		return m.ledger.IsZero() // an earlier process sent it, perhaps to one of these
	case home != nil:
		return m == home || !m.ledger.IsZero() && m.ledger == home.ledger || g.sharing()
	}
	return true // if it is bound its ledger is lost, which any link will show
}

// dialMembers starts the dials that are due, and says how long a call whose best
// member has these flaws should wait for one. It needs the group's mutex.
func (c *call) dialMembers(best flaws, began, now time.Time) (patience time.Duration) {
	g, stranded := c.seat.group, best >= unlinked
	for _, m := range g.members {
		// A call with nowhere to go has each member dialled once for it.
		owed := stranded && (m.dialEnded.Before(began) || m.returned)
		if !m.dialling && (m.returned || !m.linked() && (owed || now.Sub(m.dialEnded) >= redialPause)) {
			g.dial(m, now)
		}
		if !m.dialling || m.linked() && !stranded {
			continue
		}
		switch f := c.flawsOf(m, now); {
		case f&broken != 0, f&barred != 0 && !m.ledger.IsZero():
		case owed && f&barred == 0:
			patience = time.Hour // until the dial ends
		case m.fault == nil && (best > 0 || m.ledger.IsZero()):
			patience = max(patience, headStart-now.Sub(m.dialBegan))
		}
	}
	return patience
}

// passOver notes a setback at the call's member, and reports whether another is
// ready to be asked at once.
func (c *call) passOver() bool {
	g := c.seat.group
	if g == nil {
		return false
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	if m := c.seat.member; m != nil {
		c.seat.tried |= m.bit
	}
	m, flaws := c.best(time.Now())
	return flaws == 0 && m != c.seat.member
}
