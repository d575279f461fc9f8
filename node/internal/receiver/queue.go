package receiver

import (
	"context"
	"errors"
	"time"

	"github.com/wilco-p2p/wilco/dedup"
	"github.com/wilco-p2p/wilco/node/internal/core"
	"github.com/wilco-p2p/wilco/protocol"
)

// queueWait is a run's latest wait for a slot, for room or for a database connection.
type queueWait struct {
	cancel context.CancelCauseFunc
	timer  *time.Timer // fires at the run's deadline
}

// awaitSlot reports whether the run got a slot in its pool. If not, it has been answered.
func (r *Run) awaitSlot() bool {
	if !r.confirmUnclaimed() {
		return false
	}
	r.mu.Lock()
	deadline := r.deadline // A follower may move it, if the run has waited before.
	r.mu.Unlock()
	waiter, err := r.pool.Enqueue(r.key.Caller, r.rc.pools.Ancestors(r.msg.request.Path, r.pool), deadline)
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

// confirmUnclaimed reports whether the ledger has nothing that stands in the way
// of a claim. If it has, the run has been answered.
func (r *Run) confirmUnclaimed() bool {
	record, err := r.rc.ledger.Lookup(r.rc.rt.Life, r.key)
	switch {
	case err != nil:
		r.refuse(r.rc.ledgerFault(err, r.msg.ranWithoutLookup()))
	case record != nil && (!record.Rerunnable() || r.msg.conflictWith(record.Fingerprint, record.MetaFingerprint) != nil):
		r.yieldTo(record)
	default:
		r.again = record != nil
		return true
	}
	return false
}

// enqueue opens the run to followers. Its context ends when the run is told to
// stop, or at its deadline, which a follower may move. Call done after the wait.
func (r *Run) enqueue() (_ context.Context, done func()) {
	ctx, cancel := context.WithCancelCause(context.Background())
	r.mu.Lock()
	defer r.mu.Unlock()
	r.advance(queued)
	if r.cause != nil {
		cancel(r.cause)
	}
	timer := time.AfterFunc(time.Until(r.deadline), func() { cancel(context.DeadlineExceeded) })
	r.queue = &queueWait{cancel, timer}
	return ctx, func() { timer.Stop(); cancel(nil) }
}

// leaveQueue answers a run whose wait ended with err.
func (r *Run) leaveQueue(err error) {
	switch {
	case errors.Is(err, protocol.Cancelled):
		r.cancelQueued(err)
	// Another replica may have run a key during the wait, so a refusal that says
	// "ran: no" needs a second look (spec R19).
	case r.msg.request.Kind != protocol.KindKey || r.confirmUnclaimed():
		r.refuse(r.refusalFor(err))
	}
}

// cancelQueued leaves a tombstone, so that a run which has no claim never gets one.
func (r *Run) cancelQueued(cause error) {
	rc, m := r.rc, r.msg
	if !m.namesCurrentLedger() {
		r.refuse(errLedgerChanged)
		return
	}
	record, err := rc.ledger.Cancel(rc.rt.Life, r.key, &protocol.Cancel{
		Reason: core.ReasonOf(cause), Remaining: protocol.ToMillis(r.remaining()), Kind: m.request.Kind,
		// Another replica may have given the key to another request during the wait.
		Content: &protocol.Content{Body: m.fingerprint[:], Meta: m.metaFingerprint[:]},
	})
	switch {
	case err != nil:
		r.refuse(rc.ledgerFault(err, protocol.RanUnknown))
	case record == nil || record.State == dedup.Running,
		record.Op != "" && m.checkSameRequest(record.Op, record.Fingerprint, record.MetaFingerprint) != nil:
		r.refuse(errAskAgain)
	default:
		r.deliver(m.outcomeOf(record))
	}
}

var errCappedInQueue = errors.New("no slot came free within the time that this node allows a request")

// refusalFor is the answer to a run that err kept from starting.
func (r *Run) refusalFor(err error) *protocol.Fault {
	switch late := errors.Is(err, context.DeadlineExceeded); {
	case late && r.deadlineIsCapped():
		return r.pool.Refusal(errCappedInQueue) // The caller still has time to try again.
	case late:
		return protocol.Faultf(protocol.Deadline, protocol.RanNo, "the deadline passed before the handler could start")
	case errors.Is(err, core.ErrShutdown):
		return protocol.Faultf(protocol.Draining, protocol.RanNo, "the peer is shutting down")
	case errors.Is(err, dedup.ErrLost):
		return errAskAgain
	}
	return r.pool.Refusal(err)
}
