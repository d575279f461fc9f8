package node

import (
	"cmp"
	"context"
	"time"

	"github.com/wilco-p2p/wilco/node/internal/core"
	"github.com/wilco-p2p/wilco/node/internal/outbox"
	"github.com/wilco-p2p/wilco/protocol"
)

const (
	// lastInquiry is how long a peer is given that has not been asked in time.
	lastInquiry = time.Minute
	// reasonLate is that of the CANCEL which proves that a late send never ran.
	reasonLate = "its deadline passed before it was delivered"
)

// flight is one send in memory. In each round it rebuilds a call from the
// entry, pursues it, and writes back what it learned.
type flight struct {
	*courier
	lane  *lane
	place outbox.Place

	// entry is as last read or written. Only the flight's goroutine touches it.
	entry outbox.Entry
	// reserved is the memory of the round under way: the body, and the reply.
	reserved *Reservation

	// The courier's mutex guards these.
	inWindow bool
	recall   func() // ends the round, because the entry has changed
	state    State
	setback  *Error
}

// errRecalled ends a round without ending its send.
var errRecalled = protocol.Faultf(ErrClosed, RanNo, "the send has changed")

func (f *flight) fly() {
	defer f.land()
	for again := true; again && f.life.Err() == nil; {
		var err error
		if again, err = f.round(); err != nil && f.life.Err() == nil {
			f.node.rt.Log.Error("the outbox failed; the send waits for a restart", "request", f.place.ID, "error", err)
		}
	}
}

// round reports whether the send needs another.
func (f *flight) round() (again bool, err error) {
	ctx, recall := context.WithCancel(f.life)
	defer recall()
	f.mu.Lock()
	f.recall = recall
	f.mu.Unlock()
	if f.entry, err = f.store.Get(f.life, f.place.ID); err != nil || f.entry.Seq != f.place.Seq {
		return false, err
	}
	f.reserved = f.node.Reserve(ctx)
	defer f.reserved.Release()
	c, fault := f.ask(f.reserved.Context(ctx))
	defer c.leaveQuietly()
	wasOver := f.entry.Over()
	// What was learned is worth writing even if the node is closing.
	err = f.update(context.WithoutCancel(ctx), func(e *outbox.Entry, now time.Time) { settle(e, now, c, fault, wasOver) })
	if err != nil {
		return false, err
	}
	f.conclude(c, wasOver)
	return f.entry.Seq == f.place.Seq, nil
}

// update changes the entry, unless it has left the flight's place.
func (f *flight) update(ctx context.Context, change func(*outbox.Entry, time.Time)) error {
	entry, err := f.store.Update(ctx, f.place.ID, func(e *outbox.Entry, now time.Time) error {
		if e.Seq == f.place.Seq {
			change(e, now)
		}
		return nil
	})
	if err == nil {
		f.entry = entry
	}
	return err
}

// ask puts the questions that the entry calls for, and returns the last.
func (f *flight) ask(ctx context.Context) (*call, *protocol.Fault) {
	e, now := &f.entry, f.store.Now()
	aftermath := core.Later(e.Deadline.Add(outbox.Aftermath), now.Add(lastInquiry))
	switch {
	case !e.Over() && e.Cancel != "" && now.Before(e.Deadline):
		return f.cancel(ctx, e.Cancel, e.Deadline)
	case e.AskOnly && !e.Over():
		return f.pursue(ctx, toFollow, "", e.Deadline)
	case e.AskOnly:
		return f.pursue(ctx, toFollow, "", aftermath)
	case !e.Over(), e.Cancel == "" && now.Before(e.Deadline):
		return f.pursue(ctx, toRun, "", e.Deadline)
	}
	c, fault := f.pursue(ctx, toFollow, "", aftermath)
	if fault == nil || fault.Code != ErrNotFound || fault.Ran != RanNo || c.session == nil {
		return c, fault
	}
	// A missing record leaves room for a frame that is still on its way. A CANCEL
	// does not, and is proof for as long as the record would have lasted. It would
	// spoil a key.
	keys := cmp.Or(c.session.link.Hello().Retention.Keys.Duration(), protocol.DefaultKeyRetention)
	remembered := e.Deadline.Add(keys - outbox.MaxJump)
	if e.Kind != protocol.KindSend || !e.Provable || e.Ran == RanYes || !f.store.Now().Before(remembered) {
		return c, fault
	}
	c.leaveQuietly()
	return f.cancel(ctx, reasonLate, remembered)
}

// cancel stops the send, and follows it if it is running or has replied.
func (f *flight) cancel(ctx context.Context, reason string, until time.Time) (*call, *protocol.Fault) {
	for {
		c, fault := f.pursue(ctx, toCancel, reason, until)
		if fault != nil {
			return c, fault
		}
		c.leaveQuietly()
		f.entry.Ran = RanYes
		// A handler that says "try later" leaves no record, so the CANCEL must make one.
		if c, fault = f.pursue(ctx, toFollow, "", until); fault == nil || fault.Code != ErrNotFound {
			return c, fault
		}
		c.leaveQuietly()
	}
}

// pursue takes the send through the call engine, until a time on the store's clock.
func (f *flight) pursue(ctx context.Context, p purpose, reason string, until time.Time) (*call, *protocol.Fault) {
	c := f.node.resume(&f.entry, f.store.Now(), until)
	c.purpose, c.reason = p, reason
	defer f.reserved.Request.Shrink(0)
	c.depart = func(ctx context.Context) *protocol.Fault { return f.depart(ctx, c) }
	c.progress = func(e Event) { f.hear(c, &e) }
	ctx, cancel := context.WithDeadline(ctx, c.deadline)
	defer cancel()
	return c, c.pursue(ctx)
}

// resume rebuilds the call that e stands for.
func (n *Node) resume(e *outbox.Entry, now, until time.Time) *call {
	c := n.newCall(e.Peer, e.Op, nil, nil)
	c.peer, c.queued = e.Address, true
	var err error
	if c.to, err = n.resolve(e.Address); err != nil || c.to.id != e.Peer {
		c.to, _ = n.resolve(e.Peer) // its name has gone, or is now another's; an ID always resolves
	}
	c.request = protocol.Request{
		ID: e.ID, Asker: n.askers.Add(1), Op: e.Op, Kind: e.Kind, Meta: e.Meta,
		Hops: e.Hops, TraceParent: e.TraceParent, TraceState: e.TraceState,
	}
	if e.Kind == protocol.KindKey { // An ATTACH or a CANCEL names the content, and the body may not be loaded.
		c.hashes = &protocol.Content{Body: e.Fingerprint, Meta: e.MetaFingerprint}
	}
	c.lineage.Span = core.SpanFrom(e.TraceParent, e.TraceState)
	c.deadline = c.start.Add(until.Sub(now))
	age := now.Sub(e.Created)
	c.start, c.wallStart = c.start.Add(-age), c.wallStart.Add(-age)
	if e.Open {
		c.wallStart = c.wallStart.Add(-outbox.MaxJump) // the clock may have gone back between two processes
	}
	if e.AskOnly {
		// It may have been forgotten at any age. So a CANCEL leaves no tombstone,
		// which would say that it never ran.
		c.wallStart = time.Time{}
	}
	c.tally = tally{
		kind: e.Kind, ledger: e.Ledger, idempotent: e.Idempotent, durable: e.Provable, sent: e.Attempts,
		olderOpen: e.Open, started: e.Ran == RanYes, keyUnused: e.Ran == RanNo,
		held: e.Over(), patient: true,
	}
	return c
}

// stored is the tally as the outbox keeps it.
func (t *tally) stored() outbox.Progress {
	// For a key, a stored "no" says only that the peer's last look found nothing,
	// however long ago. That lets the send move to a new ledger, and is never reported.
	last := *t
	last.keyFresh = true
	return outbox.Progress{
		Ledger: t.ledger, Attempts: t.sent, Ran: last.ran(), Open: t.open(), Idempotent: t.idempotent, Provable: t.durable,
	}
}

// depart comes before each REQUEST. It loads the body, and sees to it that the
// disk says "sent, to this ledger" before anything is.
func (f *flight) depart(ctx context.Context, c *call) *protocol.Fault {
	if more := f.place.Size - f.reserved.Request.Size(); more > 0 {
		if err := f.reserved.Request.Grow(ctx, more); ctx.Err() != nil {
			return c.expired(ctx)
		} else if err != nil {
			return protocol.Faultf(ErrBusy, RanNo, "this node has no memory to spare for the body: %v", err)
		}
	}
	if e := &f.entry; !e.Open || e.Ledger != c.tally.ledger || e.Over() || e.Idempotent != c.tally.idempotent || e.Provable != c.tally.durable {
		sent := c.tally
		sent.requested()
		progress := sent.stored()
		err := f.update(ctx, func(e *outbox.Entry, now time.Time) {
			if e.Cancel == "" && now.Before(e.Deadline) {
				e.Progress = progress
				e.Reopen()
			}
		})
		if err != nil || e.Seq != f.place.Seq || e.Progress != progress || e.Over() {
			return errRecalled
		}
	}
	if c.body != nil {
		return nil
	}
	var err error
	if c.body, err = f.store.Payload(&f.entry); err != nil {
		return protocol.Faultf(ErrBadRequest, RanNo, "%v", err)
	}
	return nil
}

// hear follows the call's events. A send that has only to wait holds no body
// and no place in the window.
func (f *flight) hear(c *call, e *Event) {
	if e.Kind == EventAccepted || e.Wait > backoffCap {
		c.body = nil
		f.reserved.Request.Shrink(0)
		f.leaveWindow()
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.state, f.setback = StateQueued, e.Err; c.tally.started {
		f.state = StateRunning
	}
}

// settle writes into e how c ended. Once a send is over, only a recorded result
// changes what it says.
func settle(e *outbox.Entry, now time.Time, c *call, f *protocol.Fault, wasOver bool) {
	e.Progress = c.tally.stored()
	if f == nil {
		e.Succeed(now, c.reader.whole(), c.result.Meta)
		return
	}
	recorded := c.result != nil
	verdict := *f
	verdict.Ran = c.tally.conclude(f, recorded)
	if f.Code == ErrCancelled && f.Message == reasonLate {
		verdict.Code = ErrDeadline
	}
	switch {
	case !recorded && (f.Code == ErrClosed || f.Code == ErrCancelled):
		if !e.Open && !e.Over() && e.Cancel != "" {
			e.Abandon(now, ErrCancelled, e.Cancel)
		}
	case e.AskOnly && !recorded && (f.Code == ErrNotFound || f.Code == ErrLedgerChanged):
		e.FailUntraced(now)
	case !recorded && f.Code == ErrDeadline && !wasOver:
		e.Abandon(now, ErrDeadline, f.Message)
	case recorded || !wasOver:
		e.Fail(now, verdict)
		e.Rest(now)
	default:
		e.Rest(now)
	}
}

// conclude does what must wait until the result is on disk.
func (f *flight) conclude(c *call, wasOver bool) {
	e := &f.entry
	if !e.Over() {
		return
	}
	// The original of an inherited send may still want its reply.
	if c.result != nil && c.session != nil && !e.AskOnly {
		c.session.leave(asker{c.request.ID, c.request.Asker}, c.tally.farewell(c.result))
		c.session = nil
	}
	if wasOver {
		return
	}
	if e.Fault == nil {
		c.report(nil)
		return
	}
	if c.result == nil && e.Fault.Code == ErrTooLarge && e.Kind == protocol.KindSend && c.tally.open() {
		c.cancel(e.Fault.Message, e.Fault.Ran) // or its handler would wait for a reader until the deadline
	}
	err := c.errorOf(e.Fault, e.Fault.Ran)
	c.report(err)
	if e.Cancel == "" {
		f.node.rt.Log.Warn("a send failed", "error", err)
	}
}
