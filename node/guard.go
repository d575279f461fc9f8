package node

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/wilco-p2p/wilco/node/internal/core"
	"github.com/wilco-p2p/wilco/node/internal/policy"
	"github.com/wilco-p2p/wilco/protocol"
	"github.com/wilco-p2p/wilco/transport"
)

// Breaker says when calls to a failing callee are refused at once, as
// ErrCircuitOpen. Each peer has a breaker that counts failures to reach it, and
// each of its operations one that counts errors, timeouts and invalid replies.
// Cancels, bad requests, refusals (ErrBusy included), Deliberate failures, failures
// that began further down the chain, and calls that time out in their own link's
// backlog count against neither. Calls that were under way together and failed
// together are one incident.
//
// Forwarded HTTP requests skip the operation's breaker unless Config.Breaker or
// WithBreaker sets one, because there one operation stands for a whole service.
type Breaker struct {
	// Failures is how many incidents in a row open it: 5.
	Failures int
	// So does a Ratio (0.3) of failures among at least Calls (10) within Window
	// (60 s), if they make at least Ratio×Calls incidents.
	Ratio  float64
	Calls  int
	Window time.Duration
	// Cooldown is the longest that it stays open before it admits a probe: 30 s.
	// It opens for 1 s at first, and for twice as long after each probe that fails.
	Cooldown time.Duration
	Off      bool
}

// rules are nil for a breaker that is off.
func (b Breaker) rules() (*policy.BreakerRules, error) {
	switch {
	case min(b.Failures, b.Calls) < 0 || min(b.Window, b.Cooldown) < 0 || !(b.Ratio >= 0 && b.Ratio <= 1):
		return nil, fmt.Errorf("a breaker's ratio is from 0 to 1, and nothing in it is negative: %+v", b)
	case b.Off:
		return nil, nil
	}
	return &policy.BreakerRules{
		Failures: cmp.Or(b.Failures, 5), Ratio: cmp.Or(b.Ratio, 0.3), Calls: cmp.Or(b.Calls, 10),
		Window: cmp.Or(b.Window, time.Minute), Cooldown: cmp.Or(b.Cooldown, 30*time.Second),
	}, nil
}

// RetryBudget caps what this node adds to the load of a peer that is busy or
// slow to answer. In t seconds, n calls to one peer are granted at most
// Burst + Ratio×n + PerSecond×t retries and hedges. A first attempt, a queued
// send and whatever follows a lost link are free.
type RetryBudget struct {
	Burst     int     // 50
	Ratio     float64 // 0.2
	PerSecond float64 // 2
	Off       bool
}

// rules are nil for a budget that is off.
func (b RetryBudget) rules() (*policy.BudgetRules, error) {
	switch {
	case b.Burst < 0 || !(b.Ratio >= 0 && b.PerSecond >= 0):
		return nil, fmt.Errorf("nothing in a retry budget is negative: %+v", b)
	case b.Off:
		return nil, nil
	}
	return &policy.BudgetRules{Burst: cmp.Or(b.Burst, 50), Ratio: cmp.Or(b.Ratio, 0.2), PerSecond: cmp.Or(b.PerSecond, 2)}, nil
}

// guard is the breakers and the retry budget of one peer.
type guard struct {
	reach  policy.Breaker
	budget policy.Budget

	opsMu sync.Mutex // orders writers
	ops   atomic.Pointer[map[string]*policy.Breaker]
}

func (g *guard) opBreakers() map[string]*policy.Breaker {
	if ops := g.ops.Load(); ops != nil {
		return *ops
	}
	return nil
}

func (g *guard) opBreaker(op string) *policy.Breaker {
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
	if len(old) < 2*maxOps { // beyond that most names are mistakes, so start afresh
		maps.Copy(next, old)
	}
	g.ops.Store(&next)
	return next[op]
}

// refuses reports whether a new call of op would meet an open breaker.
func (g *guard) refuses(op string, now time.Time) bool {
	_, _, refusing := g.reach.Peek(now)
	if b := g.opBreakers()[op]; b != nil && !refusing {
		_, _, refusing = b.Peek(now)
	}
	return refusing
}

// welcomeBack acts on a new link to a peer that serves. Whatever was failing
// there may have been mended, so all its breakers close.
func (n *Node) welcomeBack(r *remote) {
	n.breakerChanged(r, "", r.reach.Reset())
	for op, b := range r.opBreakers() {
		n.breakerChanged(r, op, b.Reset())
	}
	r.cameBack()
	for _, g := range n.groups {
		g.welcomeBack(r.id)
	}
}

func (n *Node) breakerChanged(r *remote, op string, to policy.State) {
	if to != "" {
		n.rt.Emit(&Event{Kind: EventBreaker, Peer: r.id, Op: op, State: string(to)})
	}
}

// pass records that the peer's breaker and the operation's both admitted a call.
type pass struct {
	from        *remote         // nil if the call holds none
	op          *policy.Breaker // nil if the call skips it
	reach, work policy.Ticket
}

// policed reports whether breakers and the budget apply. They never hold up an
// ATTACH or a CANCEL, nor a send, which has been promised delivery.
func (c *call) policed() bool { return c.purpose == toRun && !c.queued }

// admit takes the call past the breakers of c.to.
func (c *call) admit(now time.Time) *protocol.Fault {
	if !c.policed() {
		return nil
	}
	n, r, op := c.node, c.to.remote, c.request.Op
	if c.breaker != nil {
		reach, changed, ok := r.reach.Admit(now)
		if !ok {
			return circuitOpen(&r.reach, "could not reach the peer", now)
		}
		n.breakerChanged(r, "", changed)
		p := pass{from: r, reach: reach}
		if c.hasOpBreaker() {
			p.op = r.opBreaker(op)
			p.work, changed, ok = p.op.Admit(now)
			if !ok {
				r.reach.Record(p.reach, policy.Nothing, c.breaker, now)
				return circuitOpen(p.op, "of this operation failed", now)
			}
			n.breakerChanged(r, op, changed)
		}
		c.pass = p
	}
	if n.budget != nil && !c.isHedge {
		r.budget.Earn(n.budget)
	}
	return nil
}

// metaForwarded marks a call that carries an HTTP request (spec/http.md).
const metaForwarded = protocol.ReservedPrefix + "http"

// hasOpBreaker is false for a forwarded HTTP request, unless someone configured a
// breaker: errors on one path would shut every client out of the whole service.
func (c *call) hasOpBreaker() bool {
	return c.request.Meta[metaForwarded] == "" || c.breaker != c.node.breaker || c.node.cfg.Breaker != Breaker{}
}

func circuitOpen(b *policy.Breaker, why string, now time.Time) *protocol.Fault {
	_, wait, _ := b.Peek(now)
	f := protocol.Faultf(ErrCircuitOpen, RanNo, "too many recent calls %s; one will be let through in %v", why, wait.Round(time.Millisecond))
	f.RetryAfter = protocol.ToMillis(wait)
	return f
}

// settle hands back the call's pass, if it holds one.
func (c *call) settle(reach, work policy.Verdict) {
	p := c.pass
	if p.from == nil {
		return
	}
	c.pass = pass{}
	now := core.NowAfter(c.start)
	c.node.breakerChanged(p.from, "", p.from.reach.Record(p.reach, reach, cmp.Or(c.node.breaker, c.breaker), now))
	if p.op != nil {
		c.node.breakerChanged(p.from, c.request.Op, p.op.Record(p.work, work, c.breaker, now))
	}
}

// judge says what a call that ends in f shows of the peer, and of the
// operation. One operation's failures never count against the others.
func (c *call) judge(f *protocol.Fault) (reach, work policy.Verdict) {
	if f == nil {
		return policy.Success, policy.Success
	}
	switch f.Code { //nolint:exhaustive // the rest are refusals, or the caller's doing
	case ErrUnreachable, ErrWrongPeer, ErrProtocol:
		return policy.Failure, policy.Nothing
	case ErrDeadline:
		switch {
		case !c.dialled || !c.deadline.After(c.start):
			return policy.Nothing, policy.Nothing
		case c.session == nil:
			return policy.Failure, policy.Nothing
		case c.backlogged():
			return policy.Nothing, policy.Nothing
		case c.tally.refusals > 0 && !c.tally.started:
			return policy.Success, policy.Nothing // it spent its time being turned away
		}
	case ErrFailed, ErrPanic, ErrInterrupted, ErrInvalidReply:
	default:
		return policy.Nothing, policy.Nothing
	}
	switch {
	case c.result != nil && c.result.Replayed && c.tally.kind == protocol.KindKey:
		return policy.Success, policy.Nothing // an old failure, told again
	case f.Deliberate, f.Origin != nil:
		return policy.Success, policy.Success // the operation itself works
	}
	return policy.Success, policy.Failure
}

// backlogged reports whether the call's request is still waiting for its link, or
// being written to it, so that the peer has had no chance to answer.
func (c *call) backlogged() bool {
	t := &c.tally
	return t.sent == 0 || t.open() && !t.held && !t.started && transport.IsBulk(c.body) && c.session.link.Uploading()
}

// mayRetry spends one of the peer's retries on setback.
func (c *call) mayRetry(setback *protocol.Fault) bool {
	rules := c.node.budget
	if rules == nil || !c.policed() || c.to.budget.Spend(rules, time.Now()) {
		return true
	}
	if c.watched() {
		c.emit(&Event{Kind: EventRetryDenied, Err: c.errorOf(setback, c.tally.ran())})
	}
	return false
}

func (n *Node) breakerStatus(now time.Time) (all []BreakerStatus) {
	for _, r := range n.targets.remotes.Values() {
		add := func(op string, b *policy.Breaker) {
			state, wait, _ := b.Peek(now)
			all = append(all, BreakerStatus{r.id, op, string(state), wait})
		}
		ops := r.opBreakers()
		if len(ops) > 0 {
			add("", &r.reach)
		}
		for op, b := range ops {
			add(op, b)
		}
	}
	slices.SortFunc(all, func(a, b BreakerStatus) int { return cmp.Or(cmp.Compare(a.Peer, b.Peer), cmp.Compare(a.Op, b.Op)) })
	return all
}

func (g *group) status() (members []MemberStatus) {
	g.mu.Lock()
	defer g.mu.Unlock()
	for _, m := range g.members {
		members = append(members, MemberStatus{m.id, m.linked(), m.linked() && m.link.Draining(), m.ledger, m.calls})
	}
	return members
}
