package receiver

import (
	"context"
	"errors"
	"time"

	"github.com/wilco-p2p/wilco/dedup"
	"github.com/wilco-p2p/wilco/node/internal/core"
	"github.com/wilco-p2p/wilco/node/internal/policy"
	"github.com/wilco-p2p/wilco/protocol"
)

// maxIdleRoom is how long a run keeps the room for its reply while it waits for a slot.
const maxIdleRoom = time.Second

// admission is what a run has been given, beside its slot, so that its reply will
// fit in memory. A reply's length is known only once its handler has allocated it.
// So a handler starts when there is room for what its operation has lately replied.
type admission struct {
	onTrial   bool   // it has a place in the operation's trial
	hasRoom   bool   // the message's reply hold has been given room
	stopWatch func() // set while a handler runs with either
}

var errNoRoom = errors.New("no room for the reply came free within its queue timeout, because the caller's other replies fill peer_bytes")

// admit reports whether the run got a slot and room for its reply. If not, it has
// been answered.
func (r *Run) admit() bool {
	// When both are free, the claim serves as the look-up in the ledger. Otherwise
	// the look-up comes first, so that a duplicate is never refused (spec R5).
	if refusal := r.checkNewRequest(); refusal != nil {
		if r.confirmUnclaimed() {
			r.refuse(refusal)
		}
		return false
	}
	if !r.pool.TryAcquire() && !r.awaitSlot() {
		return false
	}
	for !r.tryEnterTrial() || !r.tryReserveReply() {
		r.withdraw() // Other callers can use the slot meanwhile.
		if !r.confirmUnclaimed() {
			return false
		}
		if err := r.awaitRoom(); err != nil {
			r.leaveAdmission()
			r.leaveQueue(err)
			return false
		}
		if !r.pool.TryAcquire() && !r.awaitSlotWithRoom() {
			return false
		}
	}
	return true
}

// checkNewRequest returns the reason, if any, to refuse the request unless it is a duplicate.
func (r *Run) checkNewRequest() *protocol.Fault {
	request := r.msg.request
	switch {
	case !r.stillGranted(): // A revocation stops only the runs that are already in the table.
		return protocol.Faultf(protocol.Denied, protocol.RanNo, reasonRevoked)
	case r.op == nil:
		return protocol.Faultf(protocol.UnknownOp, protocol.RanNo, "the peer has no operation %q", request.Op)
	case request.Hops == 0:
		return protocol.Faultf(protocol.HopLimit, protocol.RanNo, "the chain of calls has reached its limit of hops; look for a loop")
	case len(request.Path) > protocol.MaxPath:
		return protocol.Faultf(protocol.BadRequest, protocol.RanNo, "the path has %d tokens; the limit is %d", len(request.Path), protocol.MaxPath)
	case r.rc.rt.Draining():
		return r.refusalFor(core.ErrShutdown)
	}
	return r.op.checkProtocol(request.Meta)
}

// tryEnterTrial reports whether the run has a place in its operation's trial, or needs none.
func (r *Run) tryEnterTrial() bool {
	if r.admission.onTrial {
		return true
	}
	ok, onTrial := r.op.forecast.Trial.TryEnter()
	r.admission.onTrial = onTrial
	return ok
}

// tryReserveReply reports whether the run has room for its reply, or needs none.
func (r *Run) tryReserveReply() bool {
	a, size := &r.admission, r.op.forecast.Size()
	if size > 0 && !a.hasRoom {
		a.hasRoom = r.msg.replyHold().TryGrow(size)
	}
	return size == 0 || a.hasRoom
}

// awaitRoom waits for a place in the trial, and then for room for the reply.
func (r *Run) awaitRoom() error {
	ctx, done := r.enqueue()
	defer done()
	onTrial, err := r.op.forecast.Trial.Enter(ctx)
	r.admission.onTrial = onTrial
	if err != nil || r.tryReserveReply() {
		return err
	}
	if timeout := r.pool.Limits().QueueTimeout; timeout > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithDeadlineCause(ctx, r.msg.arrived.Add(timeout), errNoRoom)
		defer cancel()
	}
	err = r.msg.replyHold().GrowBy(ctx, r.op.forecast.Size)
	r.admission.hasRoom = err == nil
	return err
}

// awaitSlotWithRoom is awaitSlot for a run that has room for its reply. If the wait
// is long, the run gives that back. The room is shared by all of its caller's
// operations, and one full pool must not stall those in other pools.
func (r *Run) awaitSlotWithRoom() bool {
	left := make(chan struct{})
	timer := time.AfterFunc(maxIdleRoom, func() {
		defer close(left)
		r.leaveAdmission() // awaitSlot does not touch r.admission.
	})
	ok := r.awaitSlot()
	if !timer.Stop() {
		<-left
	}
	return ok
}

// watchAdmission starts the timer that keeps a slow handler from holding up others
// with its room or its place in the trial.
func (r *Run) watchAdmission() {
	a := &r.admission
	switch {
	case a.hasRoom:
		a.stopWatch = r.op.forecast.Watch(r.msg.reply)
	case a.onTrial:
		a.stopWatch = r.op.forecast.Trial.Watch()
	}
}

// countReply counts what a handler returned, in place of what was expected of it.
func (r *Run) countReply(o *dedup.Outcome, worked time.Duration) {
	size := len(o.Body)
	if request := r.msg.body; size > 0 && len(request) > 0 && &o.Body[0] == &request[0] {
		size = 0 // The reply is the request's own buffer, which is counted already.
	}
	r.op.forecast.Observe(size, worked)
	if size += metaCost(o.Meta); size > policy.MessageCost {
		r.msg.replyHold().SetReply(size)
	}
	r.leaveAdmission()
}

// withdraw gives back the slot and the admission of a handler that is not to start now.
func (r *Run) withdraw() {
	r.pool.Release(0)
	r.leaveAdmission()
}

// leaveAdmission gives back the room and the place in the trial. It may be called
// more than once.
func (r *Run) leaveAdmission() {
	a := &r.admission
	if a.stopWatch != nil {
		a.stopWatch()
	}
	if a.hasRoom {
		r.msg.reply.DropExpected()
	}
	if a.onTrial {
		r.op.forecast.Trial.Leave()
	}
	*a = admission{}
}
