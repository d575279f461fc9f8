package node

import (
	"context"
	"errors"
	"time"

	"github.com/wilco-p2p/wilco/dedup"
	"github.com/wilco-p2p/wilco/node/internal/core"
	"github.com/wilco-p2p/wilco/protocol"
)

// wait reports whether the run got a slot. If not, it has been answered.
func (r *run) wait(refusal *protocol.Fault) bool {
	n := r.node
	if !r.confirmUnclaimed() {
		return false
	}
	if refusal != nil {
		r.refuse(refusal)
		return false
	}
	r.mu.Lock()
	deadline := r.deadline // A follower may move it, if the run has waited before.
	r.mu.Unlock()
	waiter, err := r.pool.Enqueue(r.key.Caller, n.pools.Ancestors(r.request.Path, r.pool), deadline)
	if err != nil {
		r.refuse(r.refusalFor(err))
		return false
	}
	ctx, done := r.enqueue()
	err = waiter.Wait(ctx)
	done()
	if err != nil {
		r.leaveQueue(err)
	}
	return err == nil
}

// leaveQueue answers a run whose wait ended with err.
func (r *run) leaveQueue(err error) {
	switch {
	case errors.Is(err, ErrCancelled):
		r.cancelQueued(err)
	case r.request.Kind != protocol.KindKey || r.confirmUnclaimed():
		// Another replica may have run the key during the wait, so "no" needed a second look (spec R19).
		r.refuse(r.refusalFor(err))
	}
}

// confirmUnclaimed reports whether the ledger has nothing that stands in the way
// of a claim. If not, the run has been answered.
func (r *run) confirmUnclaimed() bool {
	record, err := r.node.ledger.Lookup(r.node.rt.Life, r.key)
	switch {
	case err != nil:
		r.refuse(r.node.ledgerFault(err, r.unlooked()))
	case record != nil && (!record.Rerunnable() || r.conflictWith(record.Fingerprint, record.MetaFingerprint) != nil):
		r.yieldTo(record)
	default:
		r.public.Again = record != nil
		return true
	}
	return false
}

// enqueue opens the run to followers. Its context ends when the run is told to
// stop, or at its deadline, which a follower may move. Call done after the wait.
func (r *run) enqueue() (_ context.Context, done func()) {
	ctx, cancel := context.WithCancelCause(context.Background())
	r.mu.Lock()
	defer r.mu.Unlock()
	r.advance(queued)
	if r.cause != nil {
		cancel(r.cause)
	}
	r.queue = &queueWait{cancel, time.AfterFunc(time.Until(r.deadline), func() { cancel(context.DeadlineExceeded) })}
	timer := r.queue.timer
	return ctx, func() { timer.Stop(); cancel(nil) }
}

// queueWait is a run's latest wait for a slot or a database connection.
type queueWait struct {
	cancel context.CancelCauseFunc
	timer  *time.Timer
}

// extend gives a queued run the deadline of q, if that is later. Several calls
// may share a key, and none should lose its time to a shorter one (spec R10). It
// reports whether the run can still start on q's behalf, and needs r.mu.
func (r *run) extend(q *question) bool {
	if !r.addressed() || errors.Is(r.stopped(time.Now()), context.DeadlineExceeded) {
		return false
	}
	capped, asked := r.deadlinesOf(q)
	r.callerDeadline = core.Later(r.callerDeadline, asked)
	if capped.After(r.deadline) {
		r.deadline = capped
		if r.queue.timer.Stop() {
			r.queue.timer.Reset(time.Until(capped))
		}
	}
	return true
}

// deadlinesOf is q's deadline under the operator's caps, and without them.
func (r *run) deadlinesOf(q *question) (capped, asked time.Time) {
	remaining := q.request.Remaining.Duration()
	timeout := min(remaining, r.node.cfg.Limits.Timeout)
	if r.pool != nil {
		timeout = min(timeout, r.pool.Timeout)
	}
	return q.arrived.Add(timeout), q.arrived.Add(remaining)
}

// remaining is the time from the run's arrival to the latest deadline of its callers.
func (r *run) remaining() time.Duration {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.callerDeadline.Sub(r.arrived)
}

// outlivedByCaller reports whether a caller has time left at the run's deadline.
func (r *run) outlivedByCaller() bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.deadline.Before(r.callerDeadline)
}

// cancelQueued makes sure that a run which has no claim never gets one.
func (r *run) cancelQueued(cause error) {
	n := r.node
	if !r.addressed() {
		r.refuse(errLedgerChanged)
		return
	}
	record, err := n.ledger.Cancel(n.rt.Life, r.key, &protocol.Cancel{
		Reason: core.ReasonOf(cause), Remaining: protocol.ToMillis(r.remaining()), Kind: r.request.Kind,
		// Another replica may have given the key to another request during the wait.
		Content: &protocol.Content{Body: r.fingerprint[:], Meta: r.metaFingerprint[:]},
	})
	switch {
	case err != nil:
		r.refuse(n.ledgerFault(err, RanUnknown))
	case record == nil || record.State == dedup.Running || record.Op != "" && !r.mayBeTold(record):
		r.refuse(errAskAgain)
	default:
		r.deliver(r.answerFrom(record))
	}
}

// mayBeTold reports whether a record that another replica made during the wait is
// of this very request, and the caller still has its grant.
func (r *run) mayBeTold(record *dedup.Record) bool {
	return r.conflictWith(record.Fingerprint, record.MetaFingerprint) == nil && r.mayCall(record.Op)
}
