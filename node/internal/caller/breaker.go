package caller

import (
	"cmp"
	"maps"
	"sync"
	"sync/atomic"
	"time"

	"github.com/wilco-p2p/wilco/node/internal/caller/fsm"
	"github.com/wilco-p2p/wilco/node/internal/core"
	"github.com/wilco-p2p/wilco/node/internal/policy"
	"github.com/wilco-p2p/wilco/protocol"
	"github.com/wilco-p2p/wilco/transport"
)

// maxOpBreakers bounds the breakers of one peer. It is twice what a peer may serve.
const maxOpBreakers = 2 * core.MaxOps

// breakers is the breakers and the retry budget of one peer.
type breakers struct {
	reach  policy.Breaker
	budget policy.Budget

	opsMu sync.Mutex // orders writers
	ops   atomic.Pointer[map[string]*policy.Breaker]
}

func (g *breakers) opBreakers() map[string]*policy.Breaker {
	if ops := g.ops.Load(); ops != nil {
		return *ops
	}
	return nil
}

func (g *breakers) opBreaker(op string) *policy.Breaker {
	if b := g.opBreakers()[op]; b != nil {
		return b
	}
	g.opsMu.Lock()
	defer g.opsMu.Unlock()
	old := g.opBreakers()
	if b := old[op]; b != nil {
		return b
	}
	next := map[string]*policy.Breaker{op: {}}
	if len(old) < maxOpBreakers { // beyond that most names are mistakes, so start afresh
		maps.Copy(next, old)
	}
	g.ops.Store(&next)
	return next[op]
}

// refuses reports whether a new call of op would meet an open breaker.
func (g *breakers) refuses(op string, now time.Time) bool {
	_, _, refusing := g.reach.Peek(now)
	if b := g.opBreakers()[op]; b != nil && !refusing {
		_, _, refusing = b.Peek(now)
	}
	return refusing
}

// reconnected acts on a new link to a peer that serves. Whatever was failing
// there may have been mended, so all its breakers close.
func (cr *Caller) reconnected(r *remote) {
	cr.breakerChanged(r, "", r.reach.Reset())
	for op, b := range r.opBreakers() {
		cr.breakerChanged(r, op, b.Reset())
	}
	r.cameBack()
	for _, g := range cr.groups {
		g.reconnected(r.id)
	}
}

func (cr *Caller) breakerChanged(r *remote, op string, to policy.State) {
	if to != "" {
		cr.rt.Emit(&core.Event{Kind: core.EventBreaker, Peer: r.id, Op: op, State: string(to)})
	}
}

// permit records that the peer's breaker and the operation's both admitted a call.
type permit struct {
	from        *remote         // nil if the call holds none
	op          *policy.Breaker // nil if the call skips it
	reach, work policy.Ticket
}

// admit takes the call past the breakers of c.To.
func (c *Call) admit(now time.Time) *protocol.Fault {
	if !c.machine.Policed() {
		return nil
	}
	cr, r, op := c.caller, c.To.remote, c.Request.Op
	if c.Breaker != nil {
		reach, changed, ok := r.reach.Admit(now)
		if !ok {
			return circuitOpen(&r.reach, "could not reach the peer", now)
		}
		cr.breakerChanged(r, "", changed)
		p := permit{from: r, reach: reach}
		if c.hasOpBreaker() {
			p.op = r.opBreaker(op)
			p.work, changed, ok = p.op.Admit(now)
			if !ok {
				r.reach.Record(p.reach, policy.Nothing, c.Breaker, now)
				return circuitOpen(p.op, "of this operation failed", now)
			}
			cr.breakerChanged(r, op, changed)
		}
		c.permit = p
	}
	if cr.budget != nil && c.Role != fsm.Hedge {
		r.budget.Earn(cr.budget)
	}
	return nil
}

// hasOpBreaker is false for a forwarded HTTP request, unless someone configured a
// breaker: errors on one path would shut every client out of the whole service.
func (c *Call) hasOpBreaker() bool {
	return c.Request.Meta[protocol.MetaHTTP] == "" || c.Breaker != c.caller.breaker || !c.caller.defaultBreaker
}

func circuitOpen(b *policy.Breaker, why string, now time.Time) *protocol.Fault {
	_, wait, _ := b.Peek(now)
	f := protocol.Faultf(protocol.CircuitOpen, protocol.RanNo, "too many recent calls %s; one will be let through in %v", why, wait.Round(time.Millisecond))
	f.RetryAfter = protocol.ToMillis(wait)
	return f
}

// releasePermit gives the breakers their verdicts, if the call holds a permit.
func (c *Call) releasePermit(reach, work policy.Verdict) {
	p := c.permit
	if p.from == nil {
		return
	}
	c.permit = permit{}
	now := core.NowAfter(c.Start)
	c.caller.breakerChanged(p.from, "", p.from.reach.Record(p.reach, reach, cmp.Or(c.caller.breaker, c.Breaker), now))
	if p.op != nil {
		c.caller.breakerChanged(p.from, c.Request.Op, p.op.Record(p.work, work, c.Breaker, now))
	}
}

// judge says what a call that ends in f shows of the peer, and of the
// operation. One operation's failures never count against the others.
func (c *Call) judge(f *protocol.Fault) (reach, work policy.Verdict) {
	if f == nil {
		return policy.Success, policy.Success
	}
	switch f.Code { //nolint:exhaustive // the rest are refusals, or the caller's doing
	case protocol.Unreachable, protocol.WrongPeer, protocol.Violation:
		return policy.Failure, policy.Nothing
	case protocol.Deadline:
		switch {
		case !c.dialled || !c.Deadline.After(c.Start):
			return policy.Nothing, policy.Nothing
		case c.session == nil:
			return policy.Failure, policy.Nothing
		case c.backlogged():
			return policy.Nothing, policy.Nothing
		case c.machine.Refused() && c.machine.Ran() != protocol.RanYes:
			return policy.Success, policy.Nothing // it spent its time being turned away
		}
	case protocol.Failed, protocol.Panicked, protocol.Interrupted, protocol.InvalidReply:
	default:
		return policy.Nothing, policy.Nothing
	}
	switch {
	case c.result() != nil && c.result().Replayed && c.Request.Kind == protocol.KindKey:
		return policy.Success, policy.Nothing // an old failure, told again
	case f.Deliberate, f.Origin != nil:
		return policy.Success, policy.Success // the operation itself works
	}
	return policy.Success, policy.Failure
}

// backlogged reports whether the call's request is still waiting for its link, or
// being written to it, so that the peer has had no chance to answer.
func (c *Call) backlogged() bool {
	m := &c.machine
	return m.Sent() == 0 || m.Open() && !m.Held() && m.Ran() != protocol.RanYes && transport.IsBulk(c.Body) && c.session.link.Uploading()
}

// spendRetry reports whether the peer's retry budget pays for a retry after f.
func (c *Call) spendRetry(f *protocol.Fault) bool {
	rules := c.caller.budget
	if rules == nil || c.To.budget.Spend(rules, time.Now()) {
		return true
	}
	if c.watched() {
		c.emit(&core.Event{Kind: core.EventRetryDenied, Err: c.ErrorOf(f, c.machine.Ran())})
	}
	return false
}
