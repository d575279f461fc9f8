package node

import (
	"context"
	"errors"
	"time"

	"github.com/wilco-p2p/wilco/dedup"
)

// admission is what a run has been given, beside its slot, so that its reply will
// fit in memory. A reply's length is known only once its handler has allocated it,
// so a handler starts when there is room for what its operation has lately replied.
// Only the run's worker uses it.
type admission struct {
	onTrial   bool
	expecting bool   // the question's reply hold has been given room
	stopWatch func() // set while a handler runs with either
}

var errNoRoom = errors.New("no room for the reply came free within its queue timeout, because the caller's other replies fill peer_bytes")

// admit reports whether the run got a slot and room for its reply. If not, it has
// been answered.
func (r *run) admit() bool {
	// With both free, the claim is the look-up. Otherwise the look-up comes first,
	// so that a duplicate is never refused (spec R5).
	if refusal := r.screen(); (refusal != nil || !r.pool.TryAcquire()) && !r.wait(refusal) {
		return false
	}
	var ok bool
	if ok, r.admission.onTrial = r.op.forecast.Trial.TryEnter(); ok && r.tryExpect() {
		return true
	}
	r.withdraw() // Other callers can use the slot meanwhile.
	if !r.confirmUnclaimed() {
		return false
	}
	if err := r.awaitRoom(); err != nil {
		r.leaveAdmission()
		r.leaveQueue(err)
		return false
	}
	return r.pool.TryAcquire() || r.wait(nil)
}

// tryExpect reports whether the run has, or needs no, room for its reply.
func (r *run) tryExpect() bool {
	a, size := &r.admission, r.op.forecast.Size()
	if size > 0 && !a.expecting {
		a.expecting = r.replyHold().TryGrow(size)
	}
	return size == 0 || a.expecting
}

func (r *run) awaitRoom() error {
	ctx, done := r.enqueue()
	defer done()
	a, forecast := &r.admission, &r.op.forecast
	var err error
	if a.onTrial, err = forecast.Trial.Enter(ctx); err != nil || r.tryExpect() {
		return err
	}
	if timeout := r.pool.Limits().QueueTimeout; timeout > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithDeadlineCause(ctx, r.arrived.Add(timeout), errNoRoom)
		defer cancel()
	}
	err = r.replyHold().GrowBy(ctx, forecast.Size)
	a.expecting = err == nil
	return err
}

// watchAdmission is called as the handler is about to start.
func (r *run) watchAdmission() {
	a := &r.admission
	switch {
	case a.expecting:
		a.stopWatch = r.op.forecast.Watch(r.reply)
	case a.onTrial:
		a.stopWatch = r.op.forecast.Trial.Watch()
	}
}

// countReply counts what a handler returned, in place of what was expected of it.
func (r *run) countReply(o *dedup.Outcome, worked time.Duration) {
	size := len(o.Body)
	if size > 0 && len(r.body) > 0 && &o.Body[0] == &r.body[0] {
		size = 0 // It is the request, which is counted already.
	}
	r.op.forecast.Observe(size, worked)
	if size += metaCost(o.Meta); size > questionCost {
		r.replyHold().Settle(size)
	}
	r.leaveAdmission()
}

// withdraw gives back all that admit got, for a handler that is not to start now.
func (r *run) withdraw() {
	r.pool.Release(0)
	r.leaveAdmission()
}

// leaveAdmission may be called more than once.
func (r *run) leaveAdmission() {
	a := &r.admission
	if a.stopWatch != nil {
		a.stopWatch()
	}
	if a.expecting {
		r.reply.Lapse()
	}
	if a.onTrial {
		r.op.forecast.Trial.Leave()
	}
	*a = admission{}
}
