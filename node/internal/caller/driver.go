package caller

import (
	"context"
	"errors"
	"math/rand/v2"
	"time"

	"github.com/wilco-p2p/wilco/node/internal/caller/fsm"
	"github.com/wilco-p2p/wilco/node/internal/core"
	"github.com/wilco-p2p/wilco/node/internal/policy"
	"github.com/wilco-p2p/wilco/protocol"
	"github.com/wilco-p2p/wilco/transport"
)

// Pursue drives the call until it has an outcome, which is by its Deadline. It goes on
// listening on its link afterwards, until Forget or Detach.
func (c *Call) Pursue(ctx context.Context) *fsm.Outcome {
	if d, ok := ctx.Deadline(); !ok || c.Deadline.Before(d) {
		var cancel context.CancelFunc
		ctx, cancel = context.WithDeadline(ctx, c.Deadline)
		defer cancel()
	}
	c.box.meter(ctx, c.caller.rt)
	c.drive(ctx, false)
	return c.machine.Outcome()
}

// driver does the I/O that a call's machine asks for, and decides nothing.
type driver struct {
	*Call
	// link is the one on which the next frame is to be sent, at the time now.
	link *transport.Link
	now  time.Time
	// reconnected is closed if the peer has connected since the latest dial began.
	reconnected <-chan struct{}
	backoff     backoff
	// arrived is what was taken from the mailbox, while pending.
	arrived arrivals
	pending bool
}

// backoff is a wait between attempts. The zero backoff never ends.
type backoff struct {
	over           <-chan time.Time
	linked, closed <-chan struct{}
	paid           *policy.Budget // for the retry that is to follow
}

// drive feeds the machine until it says End or SetTimeout.
func (c *Call) drive(ctx context.Context, noDeadline bool) fsm.Action {
	d := driver{Call: c}
	e := fsm.Event{Kind: fsm.Started, NoDeadline: noDeadline}
	for {
		switch a := c.step(&e); a.Do {
		case fsm.Connect:
			e = d.connect(ctx, e.Kind != fsm.Started)
		case fsm.Prepare:
			e = d.prepare(ctx, a.Record)
		case fsm.Send:
			e = d.send(ctx, &a)
		case fsm.Wait:
			e = d.wait(ctx, &a, &e)
		case fsm.Assess:
			c.box.expect(time.Time{})
			e = fsm.Event{Kind: fsm.Assessed, Failover: c.failOver(), Left: time.Until(c.Deadline), Random: rand.Float64()}
		case fsm.Charge:
			e = fsm.Event{Kind: fsm.Charged, Granted: c.spendRetry(a.Fault)}
		case fsm.BackOff:
			d.backOff(&a)
			e = d.receive(ctx)
		case fsm.SetTimeout, fsm.StartCancel, fsm.End:
			return a
		}
	}
}

// step passes e to the machine, and does what may come with any action.
func (c *Call) step(e *fsm.Event) fsm.Action {
	a := c.machine.Step(e)
	if a.Discard {
		c.box.dropChunks()
		c.reader = reader{yield: c.reader.yield}
	}
	if a.Leave {
		c.Detach()
	}
	return a
}

func failed(f *protocol.Fault) fsm.Event { return fsm.Event{Kind: fsm.Failed, Fault: f} }

// connect finds a link to a process that serves as the peer.
func (d *driver) connect(ctx context.Context, again bool) fsm.Event {
	d.backoff, d.dialled = backoff{}, true
	if again {
		d.reconnected = d.nextLink() // before the dial, so that a return just after it fails is not missed
	}
	if d.group != nil {
		link, fault := d.pick(ctx)
		if fault != nil {
			return failed(fault)
		}
		d.link = link
	} else {
		link, err := d.caller.servingLink(ctx, d.To)
		if err != nil {
			// With no address, only a node that listens can hope to be found.
			return fsm.Event{Kind: fsm.Failed, Fault: d.faultOf(ctx, err), NoAddress: errors.Is(err, transport.ErrNoAddress) && !d.caller.listens()}
		}
		d.link = link
	}
	return fsm.Event{Kind: fsm.Linked, Peer: d.To.ID, Hello: d.link.Hello(), NewLink: sessionOf(d.link) != d.session, BodySize: len(d.Body)}
}

// prepare listens on the link and, if record is set, writes down that a REQUEST is about to leave.
func (d *driver) prepare(ctx context.Context, record bool) fsm.Event {
	e := fsm.Event{Kind: fsm.Prepared}
	fault := d.listenOn(sessionOf(d.link))
	switch {
	case fault != nil || !record:
	case d.turn != nil:
		fault = d.recordStep(ctx)
		e.Foreign = d.turn.foreign
	case d.BeforeRequest != nil:
		fault = d.BeforeRequest(ctx)
	}
	if fault != nil {
		return failed(fault)
	}
	d.now = core.NowAfter(d.Start)
	if ctx.Err() != nil || !d.now.Before(d.Deadline) {
		<-ctx.Done() // Its timer is due.
		return failed(d.Expired(ctx))
	}
	if e.Foreign || d.machine.Open() {
		e.Age, e.Timeout = d.caller.rt.Wall(time.Now()).Sub(d.WallStart), d.Deadline.Sub(d.Start)
	}
	return e
}

var errBacklog = protocol.Faultf(protocol.Busy, protocol.RanNo, "the link to the peer was still carrying earlier frames")

// send writes the frame, and starts the attempt timeout.
func (d *driver) send(ctx context.Context, a *fsm.Action) fsm.Event {
	frame, body := d.frame(a)
	timeout := d.link.Patience() << a.Doublings
	d.box.expect(d.now.Add(timeout))
	if err := d.link.Send(ctx, frame, body); err != nil {
		if ctx.Err() != nil && d.lastError == nil {
			d.lastError = errBacklog
		}
		return failed(d.faultOf(ctx, err))
	}
	if sent := core.NowAfter(d.now); sent.Sub(d.now) > timeout/8 {
		d.box.postpone(sent.Add(timeout)) // The wait for the link was not the peer's doing.
	}
	d.link, d.reconnected = nil, nil
	e := fsm.Event{Kind: fsm.Sent}
	if attach, ok := frame.(*protocol.Attach); ok {
		e.Next = attach.Next
		d.acknowledge()
	}
	return e
}

func (d *driver) frame(a *fsm.Action) (protocol.Frame, []byte) {
	r := &d.Request
	r.Ledger, r.Remaining = a.Ledger, protocol.ToMillis(d.Deadline.Sub(d.now))
	if a.NoTime {
		r.Remaining = 0
	}
	switch a.Frame { //nolint:exhaustive // the machine sends only these three
	case protocol.TypeCancel:
		return &protocol.Cancel{
			ID: r.ID, Asker: r.Asker, Ledger: r.Ledger, Reason: d.Reason, Remaining: r.Remaining, Kind: r.Kind, Content: d.Fingerprints(),
		}, nil
	case protocol.TypeAttach:
		run, next := d.box.position()
		return &protocol.Attach{ID: r.ID, Asker: r.Asker, Ledger: r.Ledger, Run: run, Next: next, Content: d.Fingerprints()}, nil
	}
	r.Attempt, r.Stamp, r.Elsewhere = a.Attempt, d.link.Stamp(), a.Elsewhere
	return r, d.Body
}

// backOff begins the wait after a retryable error.
func (d *driver) backOff(a *fsm.Action) {
	d.lastError = a.Fault
	if d.Purpose != fsm.Cancel && d.watched() {
		d.emit(&core.Event{Kind: core.EventRetry, Err: d.ErrorOf(a.Fault, a.Ran), Wait: a.Delay})
	}
	d.backoff = backoff{over: time.After(a.Delay), closed: d.caller.rt.Life.Done()}
	if a.Paid {
		d.backoff.paid = &d.To.budget
	}
	if a.WakeOnLink {
		d.backoff.linked = d.reconnected
		if d.reconnected == nil {
			d.backoff.linked = d.nextLink()
		}
	}
	d.link, d.reconnected = nil, nil
}

// wait carries out a Wait that followed the event e, and returns the next event.
func (d *driver) wait(ctx context.Context, a *fsm.Action, e *fsm.Event) fsm.Event {
	if a.StopBackoff {
		d.backoff = backoff{}
	}
	if a.Rearm {
		d.box.expect(time.Now().Add(d.session.link.Patience()))
	}
	if a.Announce && d.watched() {
		d.emit(&core.Event{Kind: core.EventAccepted, Running: e.Running})
	}
	if d.pending {
		return d.response(ctx)
	}
	return d.receive(ctx)
}

// receive blocks until something happens. It listens during a backoff too, because
// an attempt that timed out may yet be answered.
func (d *driver) receive(ctx context.Context) fsm.Event {
	select {
	case <-ctx.Done():
		if d.backoff.paid != nil {
			d.backoff.paid.Refund()
		}
		return fsm.Event{Kind: fsm.Aborted, Fault: d.Expired(ctx)}
	case <-d.box.wake:
		d.arrived, d.pending = d.box.take(d.reader.takeRead()), true
		if !d.arrived.accepted {
			return d.response(ctx)
		}
		d.lastError = nil
		return fsm.Event{Kind: fsm.Accepted, Running: d.arrived.running, Result: d.arrived.result, Listening: d.session != nil}
	case <-d.backoff.over:
	case <-d.backoff.linked:
	case <-d.backoff.closed:
	}
	return fsm.Event{Kind: fsm.BackedOff}
}

// response hands the chunks that have arrived to the application, and the rest to the machine.
func (d *driver) response(ctx context.Context) fsm.Event {
	got := d.arrived
	d.arrived, d.pending = arrivals{}, false
	d.reader.run = got.run
	if fault := d.readChunks(ctx, got.chunks); fault != nil {
		return fsm.Event{Kind: fsm.Aborted, Fault: fault}
	}
	e := fsm.Event{
		Kind: fsm.Response, Run: got.run, Read: d.reader.count, Result: got.result, Body: got.body, Broken: got.broken, Superseded: got.superseded,
	}
	if got.lost != nil {
		e.Lost = d.caller.lossOf(got.lost)
	} else if got.overdue {
		e.Overdue = d.overdue()
	}
	return e
}
