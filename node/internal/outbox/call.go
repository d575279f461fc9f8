package outbox

import (
	"context"
	"time"

	"github.com/wilco-p2p/wilco/node/internal/caller"
	"github.com/wilco-p2p/wilco/node/internal/caller/fsm"
	"github.com/wilco-p2p/wilco/node/internal/core"
	"github.com/wilco-p2p/wilco/protocol"
)

// pursue makes one call for the send, until a time on the store's clock.
func (f *delivery) pursue(ctx context.Context, p fsm.Purpose, reason string, until time.Time) ending {
	var c *caller.Call
	d := f.describe(until)
	d.Purpose, d.Reason = p, reason
	d.BeforeRequest = func(ctx context.Context) *protocol.Fault { return f.beforeRequest(ctx, c) }
	d.Progress = func(e core.Event) { f.onEvent(c, &e) }
	c = f.cfg.Caller.NewCall(&d)
	defer f.reserved.Request.Shrink(0)
	return ending{Outcome: *c.Pursue(ctx), call: c}
}

// describe is the call that the entry stands for. Its body is loaded when it is needed.
func (f *delivery) describe(until time.Time) caller.Description {
	e := &f.entry
	to, err := f.cfg.Caller.Resolve(e.Address)
	if err != nil || to.ID != e.Peer {
		to, _ = f.cfg.Caller.Resolve(e.Peer) // Its name has gone, or is now another's. An ID always resolves.
	}
	stored, now := f.store.Now(), time.Now()
	age := stored.Sub(e.Created)
	d := caller.Description{
		Role: fsm.Delivery, Peer: e.Address, To: to,
		Request: protocol.Request{
			ID: e.ID, Op: e.Op, Kind: e.Kind, Meta: e.Meta, Hops: e.Hops, TraceParent: e.TraceParent, TraceState: e.TraceState,
		},
		Earlier: fsm.Resume(e.summary(), e.Over()),
		Start:   now.Add(-age), WallStart: f.rt.Wall(now).Add(-age), Deadline: now.Add(until.Sub(stored)),
		AnyAge: e.AskOnly,
	}
	if e.Open {
		d.WallStart = d.WallStart.Add(-MaxJump) // The clock may have gone back between two processes.
	}
	if e.Kind == protocol.KindKey {
		d.Content = &protocol.Content{Body: e.Fingerprint, Meta: e.MetaFingerprint}
	}
	return d
}

func (p *Progress) summary() fsm.Summary {
	return fsm.Summary{Ledger: p.Ledger, Sent: p.Attempts, Ran: p.Ran, Open: p.Open, Idempotent: p.Idempotent, Durable: p.Provable}
}

func progressOf(s fsm.Summary) Progress {
	return Progress{Ledger: s.Ledger, Attempts: s.Sent, Ran: s.Ran, Open: s.Open, Idempotent: s.Idempotent, Provable: s.Durable}
}

// beforeRequest loads the body, and sees to it that the disk says "sent, to this
// ledger" before anything is.
func (f *delivery) beforeRequest(ctx context.Context, c *caller.Call) *protocol.Fault {
	if more := f.place.Size - f.reserved.Request.Size(); more > 0 {
		if err := f.reserved.Request.Grow(ctx, more); ctx.Err() != nil {
			return c.Expired(ctx)
		} else if err != nil {
			return protocol.Faultf(protocol.Busy, protocol.RanNo, "this node has no memory to spare for the body: %v", err)
		}
	}
	e, sent := &f.entry, progressOf(c.Attempts().SummaryOnceSent())
	if !e.Open || e.Over() || e.Ledger != sent.Ledger || e.Idempotent != sent.Idempotent || e.Provable != sent.Provable {
		err := f.update(ctx, func(e *Entry, now time.Time) {
			if e.Cancel == "" && now.Before(e.Deadline) {
				e.Progress = sent
				e.Reopen()
			}
		})
		if err != nil || e.Seq != f.place.Seq || e.Progress != sent || e.Over() {
			return errEntryChanged
		}
	}
	if c.Body != nil {
		return nil
	}
	body, err := f.store.Payload(e)
	if err != nil {
		return protocol.Faultf(protocol.BadRequest, protocol.RanNo, "%v", err)
	}
	c.Body = body
	return nil
}

// onEvent follows the call's progress. A send that has only to wait holds no body
// and no place in the window.
func (f *delivery) onEvent(c *caller.Call, e *core.Event) {
	if e.Kind == core.EventAccepted || e.Wait > fsm.MaxBackoff {
		c.Body = nil
		f.reserved.Request.Shrink(0)
		f.leaveWindow()
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	f.state, f.lastError = core.StateQueued, e.Err
	if c.Attempts().Ran() == protocol.RanYes {
		f.state = core.StateRunning
	}
}
