package node

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/wilco-p2p/wilco/node/internal/core"
	"github.com/wilco-p2p/wilco/node/internal/policy"
	"github.com/wilco-p2p/wilco/protocol"
	"github.com/wilco-p2p/wilco/transport"
)

// longWait is a retry-after that a new link cuts short: a peer that has restarted
// may have room sooner than it said (spec C3).
const longWait = time.Minute

// pause is a wait between attempts. The zero pause never ends.
type pause struct {
	over   <-chan time.Time
	linked <-chan struct{} // the peer has come back
	closed <-chan struct{}
	paid   *policy.Budget // for the retry that is to follow
}

// pursue asks until the call has its outcome: nil, or the fault that ends it.
// It listens while it backs off, because an attempt that timed out may yet be
// answered.
func (c *call) pursue(ctx context.Context) *protocol.Fault {
	c.box.meter(ctx, c.node)
	var p pause
	var linked <-chan struct{}
	setback := c.ask(ctx)
	for {
		if setback != nil {
			var again bool
			if p, again = c.backOff(setback, linked); !again {
				return setback
			}
			linked = nil
		}
		select {
		case <-ctx.Done():
			if p.paid != nil {
				p.paid.Refund()
			}
			return c.expired(ctx)
		case <-p.closed:
		case <-p.over:
		case <-p.linked:
		case <-c.box.wake:
			n := c.box.take(c.reader.takeRead())
			var done bool
			if setback, done = c.hear(ctx, &n); done {
				return setback
			}
			if n.accepted && c.session != nil {
				p = pause{}
			}
			// A call that the peer holds moves to a direct link with an ATTACH.
			if !n.superseded || !c.tally.held || setback != nil || p.over != nil {
				continue
			}
		}
		// Taken before the dial, so that a return just after it fails is not missed.
		p, linked = pause{}, c.nextLink()
		if setback = c.ask(ctx); setback == nil {
			linked = nil
		}
	}
}

// backOff begins the wait after a setback, if the call is to go on.
func (c *call) backOff(setback *protocol.Fault, linked <-chan struct{}) (pause, bool) {
	c.box.expect(time.Time{})
	wait, again := c.tally.retry(setback)
	var paid *policy.Budget
	switch {
	case !again || c.hopeless:
		return pause{}, false
	case c.passOver():
		wait = 0
	case c.impatient(), c.outwaited(setback):
		return pause{}, false
	case setback.Code != ErrBusy:
	case !c.mayRetry(setback):
		return pause{}, false
	case c.policed():
		paid = &c.to.budget
	}
	c.setback = setback
	if c.purpose != toCancel && c.watched() {
		c.emit(&Event{Kind: EventRetry, Err: c.errorOf(setback, c.tally.ran()), Wait: wait})
	}
	c.tally.waited()
	p := pause{over: time.After(wait), closed: c.node.rt.Life.Done(), paid: paid}
	switch {
	case setback.Code != ErrBusy && linked != nil:
		p.linked = linked
	case setback.Code != ErrBusy, wait > longWait:
		p.linked = c.nextLink()
	}
	return p, true
}

// outwaited reports whether the peer has asked for a wait that the call cannot
// outlast, and no other attempt may yet be answered.
func (c *call) outwaited(refusal *protocol.Fault) bool {
	wait := refusal.RetryAfter.Duration()
	return wait > 0 && wait >= time.Until(c.deadline) && c.policed() && !c.tally.open()
}

// expired is the fault for the end of ctx. A deadline names what was in the way.
func (c *call) expired(ctx context.Context) *protocol.Fault {
	f := core.ContextFault(ctx)
	if f.Code != ErrDeadline {
		return f
	}
	took := c.deadline.Sub(c.start).Round(time.Millisecond)
	if c.setback != nil {
		return protocol.Faultf(ErrDeadline, RanNo, "no result within %v; the last attempt met %v", took, c.setback)
	}
	return protocol.Faultf(ErrDeadline, RanNo, "no result within %v", took)
}

// learnTimeout waits for a link, and reads the operation's timeout from its HELLO.
func (c *call) learnTimeout(ctx context.Context) (time.Duration, *protocol.Fault) {
	if c.plan != nil { // which may have made the deadline shorter than a dial
		var cancel context.CancelFunc
		ctx, cancel = context.WithDeadline(ctx, c.deadline)
		defer cancel()
	}
	var linked <-chan struct{}
	for {
		link, setback := c.connect(ctx)
		if setback == nil {
			op, _ := link.Hello().Op(c.request.Op)
			return cmp.Or(op.Timeout.Duration(), protocol.DefaultTimeout), nil
		}
		p, again := c.backOff(setback, linked)
		if !again || time.Now().After(c.deadline) {
			return 0, setback
		}
		select {
		case <-ctx.Done():
			return 0, c.expired(ctx)
		case <-p.closed:
		case <-p.over:
		case <-p.linked:
		}
		linked = c.nextLink()
	}
}

// connect finds a link to a process that serves as the peer.
func (c *call) connect(ctx context.Context) (*transport.Link, *protocol.Fault) {
	c.dialled = true
	if c.seat.group != nil {
		return c.pick(ctx)
	}
	link, err := c.node.servingLink(ctx, c.to)
	if err != nil {
		// With no address, only a node that listens can hope to be found.
		c.hopeless = errors.Is(err, transport.ErrNoAddress) && !c.tally.patient && len(c.node.Addrs()) == 0
		return nil, c.faultOf(ctx, err)
	}
	return link, nil
}

func (n *Node) servingLink(ctx context.Context, to *target) (*transport.Link, error) {
	link, err := n.link(ctx, to.Address)
	if err == nil && link.Hello().Ledger.IsZero() {
		return nil, protocol.Faultf(ErrUnreachable, RanNo, "the process at %s only calls, and serves nothing", link.Addr())
	}
	return link, err
}

// nextLink is closed when the peer, or any member of the group, next connects.
func (c *call) nextLink() <-chan struct{} {
	if g := c.seat.group; g != nil {
		return g.nextLink()
	}
	return c.to.nextLink()
}

func (c *call) faultOf(ctx context.Context, err error) *protocol.Fault {
	if ctx.Err() != nil {
		return c.expired(ctx)
	}
	return core.FaultOf(ctx, err)
}

var errBacklog = protocol.Faultf(ErrBusy, RanNo, "the link to the peer was still carrying earlier frames")

// ask puts the call's question to the peer, over the best link that there is.
func (c *call) ask(ctx context.Context) *protocol.Fault {
	link, setback := c.connect(ctx)
	if setback == nil {
		setback = c.address(link)
	}
	if setback == nil && c.depart != nil && c.requesting() {
		setback = c.depart(ctx)
	}
	if setback != nil {
		return setback
	}
	now := core.NowAfter(c.start)
	if ctx.Err() != nil || !now.Before(c.deadline) {
		<-ctx.Done() // its timer is due
		return c.expired(ctx)
	}
	frame, body := c.question(link, now)
	c.reader.last = nil // its chunks are missing, and the peer may no longer have them
	patience := link.Patience() << min(c.tally.misses, 3)
	c.box.expect(now.Add(patience))
	if err := link.Send(ctx, frame, body); err != nil {
		if ctx.Err() != nil && c.setback == nil {
			c.setback = errBacklog
		}
		return c.faultOf(ctx, err)
	}
	if sent := core.NowAfter(now); sent.Sub(now) > patience/8 {
		c.box.postpone(sent.Add(patience)) // The wait for the link was not the peer's doing.
	}
	switch frame.Type() { //nolint:exhaustive // a CANCEL changes nothing until it is answered
	case protocol.TypeRequest:
		c.tally.requested()
	case protocol.TypeAttach:
		c.acknowledge()
	}
	return nil
}

// address checks the call against the link's HELLO, and listens there for answers.
func (c *call) address(link *transport.Link) *protocol.Fault {
	hello, t := link.Hello(), &c.tally
	if len(c.body) > hello.MaxBody() {
		return protocol.Faultf(ErrTooLarge, RanNo, "the body has %d bytes, and the peer accepts %d", len(c.body), hello.MaxBody())
	}
	before := t.ledger
	switch {
	case t.address(hello.Ledger, c.restartable()):
	case hello.Former.Contains(before):
		// It was renewed, and answers under its old ID for the records that it has.
	default:
		return protocol.Faultf(ErrLedgerChanged, RanUnknown, "the peer has lost the ledger to which this request was sent")
	}
	if before != t.ledger && !before.IsZero() {
		c.restart()
	}
	if c.requesting() {
		op, listed := hello.Op(c.request.Op)
		if c.isHedge && !op.Idempotent { // The call that it races may move here too.
			c.hopeless = true
			return protocol.Faultf(ErrBusy, RanNo, "the operation is not idempotent at this member, so it takes no hedge")
		}
		t.aim(c.to.id, op, listed)
	}
	s := sessionOf(link)
	if s == c.session {
		return nil
	}
	c.leaveQuietly()
	if err := s.join(asker{c.request.ID, c.request.Asker}, &c.box); err != nil {
		return core.FaultOf(context.Background(), err)
	}
	c.session = s
	t.link++
	if c.seat.group != nil {
		c.node.calls.moved(c)
	}
	return nil
}

func (c *call) leaveQuietly() {
	if c.session != nil {
		c.session.leave(asker{c.request.ID, c.request.Asker}, sayNothing)
		c.session = nil
		c.box.moved()
	}
}

// requesting reports whether the next question is a REQUEST.
func (c *call) requesting() bool { return c.purpose == toRun && !c.tally.held && c.reader.run == 0 }

// question is the frame that the call's state calls for.
func (c *call) question(link *transport.Link, now time.Time) (protocol.Frame, []byte) {
	r := &c.request
	r.Ledger, r.Remaining = c.tally.ledger, protocol.ToMillis(c.deadline.Sub(now))
	if c.tally.open() && c.overslept(link.Hello()) {
		// The record may have expired, so a REQUEST could run again and a CANCEL
		// could bury what ran.
		c.purpose, r.Remaining = max(c.purpose, toFollow), 0
	}
	if c.purpose == toCancel {
		return &protocol.Cancel{
			ID: r.ID, Asker: r.Asker, Ledger: r.Ledger, Reason: c.reason, Remaining: r.Remaining, Kind: r.Kind, Content: c.content(),
		}, nil
	}
	if !c.requesting() {
		run, next := c.box.position()
		c.reader.asked = next
		return &protocol.Attach{ID: r.ID, Asker: r.Asker, Ledger: r.Ledger, Run: run, Next: next, Content: c.content()}, nil
	}
	r.Attempt, r.Stamp, r.Elsewhere = uint64(c.tally.sent+1), link.Stamp(), r.Elsewhere || c.tally.elsewhere()
	return r, c.body
}

// content says which request a keyed call's ATTACH or CANCEL is about, since the
// key may turn out to be another's (spec R4). It is nil for an inquiry.
func (c *call) content() *protocol.Content {
	if r := &c.request; c.hashes == nil && r.Kind == protocol.KindKey {
		meta := protocol.NewMetaFingerprint(r.ID, r.Meta)
		c.hashes = &protocol.Content{Meta: meta[:]}
		if !c.queued { // A send may have let go of its body.
			body := protocol.NewFingerprint(r.Op, c.body)
			c.hashes.Body = body[:]
		}
	}
	return c.hashes
}

// overslept reports whether, by the wall clock, the receiver need no longer
// remember the request. The deadline misses that if this machine was asleep.
func (c *call) overslept(hello *protocol.Hello) bool {
	remembered := c.deadline.Sub(c.start) + cmp.Or(hello.Retention.Grace.Duration(), protocol.DefaultGrace)/2
	switch keys := cmp.Or(hello.Retention.Keys.Duration(), protocol.DefaultKeyRetention); c.request.Kind {
	case protocol.KindKey:
		remembered = max(remembered, keys)
	case protocol.KindSend:
		remembered += keys
	case protocol.KindCall:
	}
	return c.node.cfg.Env.Wall(time.Now()).Sub(c.wallStart) > remembered
}
