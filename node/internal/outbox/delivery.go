package outbox

import (
	"cmp"
	"context"
	"math"
	"time"

	"github.com/wilco-p2p/wilco/node/internal/caller"
	"github.com/wilco-p2p/wilco/node/internal/caller/fsm"
	"github.com/wilco-p2p/wilco/node/internal/core"
	"github.com/wilco-p2p/wilco/node/internal/policy"
	"github.com/wilco-p2p/wilco/protocol"
)

const (
	// lastQueryWait is how long a peer is given that has not been asked in time.
	lastQueryWait = time.Minute
	// reasonLate is that of the CANCEL which proves that a late send never ran.
	reasonLate = "its deadline passed before it was delivered"
)

// delivery is one send in memory. In each round it makes a call from the entry,
// pursues it, and writes back what it learned.
type delivery struct {
	*Dispatcher
	lane  *laneQueue
	place Place

	// entry is as last read or written. Only the delivery's goroutine touches it.
	entry Entry
	// reserved is the memory of the round under way: the body, and the reply.
	reserved *policy.Reservation

	// The dispatcher's mutex guards these.
	inWindow  bool
	interrupt func() // ends the round, because the entry has changed
	state     core.State
	lastError *core.Error
}

// ending is the last call of a round, and its outcome.
type ending struct {
	fsm.Outcome
	call *caller.Call
	// late means that the round cancelled the send only to prove that it never ran.
	late bool
}

// errEntryChanged ends a round without ending its send.
var errEntryChanged = protocol.Faultf(protocol.Closed, protocol.RanNo, "the send has changed")

func (f *delivery) run() {
	defer f.finish()
	for again := true; again && f.life.Err() == nil; {
		var err error
		if again, err = f.round(); err != nil && f.life.Err() == nil {
			f.rt.Log.Error("the outbox failed; the send waits for a restart", "request", f.place.ID, "error", err)
		}
	}
}

// round reports whether the send needs another.
func (f *delivery) round() (again bool, err error) {
	ctx, interrupt := context.WithCancel(f.life)
	defer interrupt()
	f.mu.Lock()
	f.interrupt = interrupt
	f.mu.Unlock()
	f.entry, err = f.store.Get(f.life, f.place.ID)
	if err != nil || f.entry.Seq != f.place.Seq {
		return false, err
	}
	f.reserved = f.rt.Quota.Reserve(math.MaxInt)
	defer f.reserved.Release()
	end := f.ask(f.reserved.Context(ctx))
	defer end.call.Detach()
	wasOver := f.entry.Over()
	// What was learned is worth writing even if the node is closing.
	err = f.update(context.WithoutCancel(ctx), func(e *Entry, now time.Time) { end.record(e, now, wasOver) })
	if err != nil {
		return false, err
	}
	f.report(&end, wasOver)
	return f.entry.Seq == f.place.Seq, nil
}

// update changes the entry, unless it has left the delivery's place.
func (f *delivery) update(ctx context.Context, change func(*Entry, time.Time)) error {
	entry, err := f.store.Update(ctx, f.place.ID, func(e *Entry, now time.Time) error {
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

// ask makes the calls that the entry's state calls for.
func (f *delivery) ask(ctx context.Context) ending {
	e, now := &f.entry, f.store.Now()
	aftermath := core.Later(e.Deadline.Add(Aftermath), now.Add(lastQueryWait))
	switch {
	case !e.Over() && e.Cancel != "" && now.Before(e.Deadline):
		return f.cancel(ctx, e.Cancel, e.Deadline)
	case e.AskOnly && !e.Over():
		return f.pursue(ctx, fsm.Follow, "", e.Deadline)
	case e.AskOnly:
		return f.pursue(ctx, fsm.Follow, "", aftermath)
	case !e.Over(), e.Cancel == "" && now.Before(e.Deadline):
		return f.pursue(ctx, fsm.Run, "", e.Deadline)
	}
	end := f.pursue(ctx, fsm.Follow, "", aftermath)
	hello := end.call.Hello()
	if end.Fault == nil || end.Fault.Code != protocol.NotFound || end.Fault.Ran != protocol.RanNo || hello == nil {
		return end
	}
	// A missing record leaves room for a frame that is still on its way. A CANCEL
	// does not, and is proof for as long as the record would have lasted. It would
	// spoil a key.
	keys := cmp.Or(hello.Retention.Keys.Duration(), protocol.DefaultKeyRetention)
	remembered := e.Deadline.Add(keys - MaxJump)
	if e.Kind != protocol.KindSend || !e.Provable || e.Ran == protocol.RanYes || !f.store.Now().Before(remembered) {
		return end
	}
	end.call.Detach()
	end = f.cancel(ctx, reasonLate, remembered)
	end.late = true
	return end
}

// cancel stops the send, and follows it if it is running or has replied.
func (f *delivery) cancel(ctx context.Context, reason string, until time.Time) ending {
	for {
		end := f.pursue(ctx, fsm.Cancel, reason, until)
		if end.Fault != nil {
			return end
		}
		end.call.Detach()
		f.entry.Ran = protocol.RanYes
		// A handler that says "try later" leaves no record, so the CANCEL must make one.
		end = f.pursue(ctx, fsm.Follow, "", until)
		if end.Fault == nil || end.Fault.Code != protocol.NotFound {
			return end
		}
		end.call.Detach()
	}
}

// record writes into e how the round ended. Once a send is over, only a recorded
// result changes what it says.
func (end *ending) record(e *Entry, now time.Time, wasOver bool) {
	missedDeadline := end.cancelledForLateness(e)
	e.Progress = progressOf(end.call.Attempts().Summary())
	f, recorded := end.Fault, end.Result != nil
	if f == nil {
		e.Succeed(now, end.call.Reply(), end.Result.Meta)
		return
	}
	verdict := *f
	verdict.Ran = end.Ran
	if missedDeadline {
		verdict.Code = protocol.Deadline
	}
	switch {
	case !recorded && (f.Code == protocol.Closed || f.Code == protocol.Cancelled):
		if !e.Open && !e.Over() && e.Cancel != "" {
			e.Abandon(now, protocol.Cancelled, e.Cancel)
		}
	case e.AskOnly && !recorded && (f.Code == protocol.NotFound || f.Code == protocol.LedgerChanged):
		e.FailUntraced(now)
	case !recorded && f.Code == protocol.Deadline && !wasOver:
		e.Abandon(now, protocol.Deadline, f.Message)
	case recorded || !wasOver:
		e.Fail(now, verdict)
		e.Rest(now)
	default:
		e.Rest(now)
	}
}

// cancelledForLateness reports whether the result is that of the CANCEL by which the
// outbox proves that a late send never ran. That CANCEL is this round's, or else an
// earlier round's whose answer was lost: nobody asked for one, and time had run out.
func (end *ending) cancelledForLateness(e *Entry) bool {
	if end.Fault == nil || end.Fault.Code != protocol.Cancelled {
		return false
	}
	timedOut := e.Fault != nil && e.Fault.Code == protocol.Deadline
	return end.late || timedOut && e.Cancel == "" && e.Kind == protocol.KindSend && end.Fault.Ran == protocol.RanNo
}

// report does what must wait until the result is on disk.
func (f *delivery) report(end *ending, wasOver bool) {
	e, c := &f.entry, end.call
	if !e.Over() {
		return
	}
	if end.Result != nil && !e.AskOnly { // The original of an inherited send may still want its reply.
		c.Forget()
	}
	if wasOver {
		return
	}
	if e.Fault == nil {
		c.Report(nil)
		return
	}
	if end.Result == nil && e.Fault.Code == protocol.TooLarge && e.Kind == protocol.KindSend && c.Attempts().Open() {
		c.Cancel(e.Fault.Message) // or its handler would wait for a reader until the deadline
	}
	err := c.ErrorOf(e.Fault, e.Fault.Ran)
	c.Report(err)
	if e.Cancel == "" {
		f.rt.Log.Warn("a send failed", "error", err)
	}
}
