package node

import (
	"bytes"
	"cmp"
	"context"
	"iter"
	"maps"
	"time"

	"github.com/wilco-p2p/wilco/node/internal/core"
	"github.com/wilco-p2p/wilco/node/internal/policy"
	"github.com/wilco-p2p/wilco/protocol"
)

// Call runs op on peer and returns its reply, which may be at most Limits.Body
// long. It retries for as long as that is safe, and its error is always an *Error.
//
// The deadline is ctx's or else the one that the peer advertises for op.
// Cancelling ctx cancels the remote work. Made with a handler's context, the
// call inherits its deadline, trace and cancel.
func (n *Node) Call(ctx context.Context, peer, op string, body []byte, opts ...CallOption) ([]byte, error) {
	c := n.routedCall(peer, op, body, opts)
	reply, err := c.perform(ctx)
	c.recycle()
	if err != nil {
		return nil, err
	}
	return reply, nil
}

// Stream is Call for a reply of any length, yielded in the chunks in which it
// was written. It resumes after a reconnect with no gap and no repeat. A
// failure, at any point, is the last pair. Leaving the loop early cancels the work.
func (n *Node) Stream(ctx context.Context, peer, op string, body []byte, opts ...CallOption) iter.Seq2[[]byte, error] {
	return func(yield func([]byte, error) bool) { n.routedCall(peer, op, body, opts).stream(ctx, yield) }
}

// call is one call by the application, from its first dial to its outcome.
// Only the goroutine that makes the call touches it, but for its mailbox.
type call struct {
	node *Node
	peer string // as the application named it
	body []byte
	callOptions

	to      *target // changes only in a group
	seat    seat
	request protocol.Request // all but what changes with each attempt
	purpose purpose
	reason  string            // of a CANCEL
	hashes  *protocol.Content // made by content
	lineage core.Lineage

	start, wallStart time.Time
	deadline         time.Time
	lastChance       time.Time // the deadline, plus what is reserved for fallbacks

	pass             pass
	dialled, isHedge bool
	decode           func([]byte) error // of a typed call

	tally   tally
	session *session // the one that routes answers to box
	box     mailbox
	reader  reader
	// setback is the last one, until the call is accepted.
	setback *protocol.Fault
	// hopeless means that trying again cannot help.
	hopeless bool
	// result is the recorded one, once it has come.
	result *protocol.Result

	listing listing
	// queued is set for a send from the outbox, and asStep for a step that has its name's turn.
	queued bool
	asStep *step
	// depart, if set, must succeed before each REQUEST.
	depart func(context.Context) *protocol.Fault
}

// purpose is the question that a call keeps asking.
type purpose uint8

const (
	toRun    purpose = iota // REQUEST, or ATTACH once the receiver holds it
	toFollow                // ATTACH alone
	toCancel                // CANCEL
)

func (n *Node) newCall(peer, op string, body []byte, opts []CallOption) *call {
	c, _ := n.spareCalls.Get().(*call)
	if c == nil {
		c = &call{box: mailbox{wake: make(chan struct{}, 1)}}
	}
	c.node, c.peer, c.body, c.start = n, peer, body, time.Now()
	c.wallStart = n.cfg.Env.Wall(c.start)
	c.request.Op = op
	c.box.room = 4 * max(n.cfg.Limits.Body, protocol.DefaultMaxBody)
	c.seat.group, c.breaker = n.groups[peer], n.breaker
	c.apply(opts)
	return c
}

// recycle offers a call that is over to the next one, unless another goroutine
// may still hold it: a hedge, or a reader that is part way through an answer.
func (c *call) recycle() {
	if n := c.node; c.plan == nil && c.box.visitors.Load() == 0 {
		*c = call{box: mailbox{wake: c.box.wake}} // a stray signal in wake is harmless
		n.spareCalls.Put(c)
	}
}

func (c *call) apply(opts []CallOption) {
	for _, opt := range opts {
		opt(&c.callOptions)
	}
}

func (c *call) stream(ctx context.Context, yield func([]byte, error) bool) {
	if !c.plan.whole() {
		c.reader.yield = yield
	}
	tail, err := c.perform(ctx)
	switch {
	case c.reader.left:
	case err != nil:
		yield(nil, err)
	case len(tail) > 0:
		yield(tail, nil)
	}
}

// do returns what is left of the reply once any chunks have been yielded.
func (c *call) do(ctx context.Context) (reply []byte, err *Error) {
	c.node.rt.Active.Add(1)
	defer c.node.rt.Active.Add(-1)
	defer c.leave()

	fault := c.prepare(ctx)
	if fault == nil {
		var stop context.CancelCauseFunc
		ctx, stop = context.WithCancelCause(ctx)
		defer stop(nil)
		c.node.calls.add(c, stop)
		defer func() { c.end(reply, err) }()
		if c.stepped {
			fault = c.runStep(ctx)
		} else {
			fault = c.run(ctx)
		}
	}
	if fault != nil {
		c.settle(c.judge(fault))
		err = c.fail(ctx, fault)
	}
	if err == nil {
		reply, err = c.validate(c.reader.whole())
	}
	if err != nil {
		if parent := core.ParentOf(ctx); parent != nil {
			parent.NoteFailure(*err)
		}
	}
	c.report(err)
	return reply, err
}

// end tells the step's record, and whoever waits in Result or Cancel, how the call
// ended. If the application panicked there is neither a result nor an error.
func (c *call) end(reply []byte, err *Error) {
	succeeded := err == nil && c.result != nil
	if c.asStep != nil {
		c.closeStep(succeeded)
	}
	end := c.node.calls.remove(c)
	if end == nil {
		return
	}
	defer close(end.done)
	s := &end.status
	*s = RequestStatus{ID: c.request.ID, Direction: Outbound, Peer: c.listing.peer, Op: c.request.Op}
	switch {
	case err != nil:
		core.Fail(s, new(*err))
	case !succeeded:
		core.Fail(s, c.errorOf(protocol.Faultf(ErrCancelled, RanUnknown, "the caller panicked"), RanUnknown))
	case c.reader.yield != nil && c.reader.count > 0:
		core.Fail(s, c.errorOf(protocol.Faultf(ErrGone, RanYes, "it has succeeded, and its reply was streamed to its caller"), RanYes))
	default:
		s.State, s.Reply, s.Meta = StateDone, bytes.Clone(reply), maps.Clone(c.result.Meta)
	}
}

// prepare decides what every attempt will carry.
func (c *call) prepare(ctx context.Context) *protocol.Fault {
	parent := core.ParentOf(ctx)
	err := c.identify(parent)
	c.tally.kind = c.request.Kind
	if c.info != nil {
		c.info.ID = c.request.ID
	}
	if err == nil && c.seat.group == nil {
		c.to, err = c.node.resolve(c.peer)
	}
	if err == nil && c.purpose == toRun {
		err = cmp.Or(protocol.CheckOp(c.request.Op), c.meta.Check(), c.node.checkPlan(c.plan))
	}
	if err != nil {
		return protocol.Faultf(ErrBadRequest, RanNo, "%v", err)
	}
	c.request.Meta = c.meta
	return c.inherit(ctx, parent)
}

// run pursues the call under its one deadline. If the application set none it
// is the operation's, which only the peer's HELLO tells.
func (c *call) run(ctx context.Context) *protocol.Fault {
	if c.deadline.IsZero() && c.plan != nil && c.plan.timeout > 0 {
		c.deadline = c.start.Add(min(c.plan.timeout, protocol.MaxTimeout))
	}
	unknown := c.deadline.IsZero()
	if unknown {
		c.deadline = c.start.Add(protocol.DefaultTimeout)
	}
	c.allot(c.deadline)
	if c.seat.group == nil { // a member's breakers are asked when it is picked
		if fault := c.admit(c.start); fault != nil {
			return fault
		}
	}
	if c.plan != nil && c.plan.pool != "" {
		release, fault := c.occupy(ctx, c.node.pools.Named(c.plan.pool))
		if fault != nil {
			return fault
		}
		defer release()
	}
	if unknown {
		timeout, fault := c.learnTimeout(ctx)
		if fault != nil {
			return fault
		}
		if timeout == protocol.DefaultTimeout && c.openEnded > 0 {
			timeout = min(c.openEnded, protocol.MaxTimeout)
		}
		c.allot(c.start.Add(timeout))
	}
	if d, ok := ctx.Deadline(); !ok || c.deadline.Before(d) {
		var cancel context.CancelFunc
		ctx, cancel = context.WithDeadline(ctx, c.deadline)
		defer cancel()
	}
	return c.pursue(ctx)
}

// fail turns the fault that ended the call into its error. It is nil if the
// call turns out to have succeeded while it was being cancelled.
func (c *call) fail(ctx context.Context, f *protocol.Fault) *Error {
	ran := c.tally.conclude(f, c.result != nil && c.result.Fault == f)
	if c.result == nil && c.mustCancel(ctx, f) {
		var won bool
		if ran, won = c.cancel(f.Message, ran); won && !c.reader.left {
			return nil
		}
	}
	err := c.errorOf(f, ran)
	switch t := &c.tally; {
	case t.kind != protocol.KindKey || c.result != nil || ran == RanYes || f == errStepUnknown:
	case c.stepped && f.Code == ErrConflict:
		err.Ran = RanUnknown // It can only conflict with its own earlier run.
	case t.sent == 0:
		err.Message += "; this call sent nothing, but an earlier one with its key may have run"
	case t.untouched() && ran == RanUnknown:
		err.Message += "; this call started nothing, but another with its key may have run since it was refused"
	}
	err.Partial = c.reader.joined
	return err
}

func (c *call) errorOf(f *protocol.Fault, ran Ran) *Error {
	return &Error{
		Code: f.Code, Ran: ran, Message: f.Message, RetryAfter: f.RetryAfter.Duration(), Origin: f.Origin,
		Peer: c.peer, Op: c.request.Op, ID: c.request.ID, Attempts: c.tally.sent,
	}
}

// leave stops listening for answers, and lets the receiver forget a result.
func (c *call) leave() {
	c.settle(policy.Nothing, policy.Nothing) // the application may have panicked
	c.unseat()
	if c.session == nil {
		return
	}
	say := sayNothing
	if c.result != nil && c.request.Kind == protocol.KindCall {
		say = c.tally.farewell(c.result)
	}
	c.session.leave(asker{c.request.ID, c.request.Asker}, say)
	c.session = nil
}

// report tells of the call's end.
func (c *call) report(err *Error) {
	if c.info == nil && !c.watched() {
		return
	}
	e := Event{Kind: EventCalled, Err: err}
	var meta protocol.Meta
	if r := c.result; r != nil {
		e.Queued, e.Worked, e.Replayed, meta = r.Queued.Duration(), r.Worked.Duration(), r.Replayed, r.Meta
		e.State = string(DegradedOf(meta).Kind)
	}
	c.emit(&e)
	if c.info != nil {
		*c.info = Info{
			ID: e.ID, Peer: e.Peer, TraceID: e.Span.TraceID().String(), Attempts: e.Attempts, Replayed: e.Replayed,
			Took: e.Took, Queued: e.Queued, Worked: e.Worked, Meta: meta, Degraded: DegradedOf(meta),
		}
	}
}

func (c *call) watched() bool { return c.progress != nil || c.node.rt.Observed() }

// peerID is empty until the call has a peer.
func (c *call) peerID() string {
	if c.to == nil {
		return ""
	}
	return c.to.id
}

// emit completes e with what every event of the call carries.
func (c *call) emit(e *Event) {
	e.Op, e.ID, e.Attempts = c.request.Op, c.request.ID, c.tally.sent
	e.Start, e.Took = c.start, time.Since(c.start)
	e.Span, e.Parent, e.Nested = c.lineage.SpanOf(c.request.ID), c.lineage.Parent, len(c.request.Path) > 0
	if c.to != nil {
		e.Peer, e.Address = c.to.id, c.to.Text
	}
	if c.progress != nil {
		c.progress(*e)
	}
	c.node.rt.Emit(e)
}
