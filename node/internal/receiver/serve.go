package receiver

import (
	"context"
	"errors"
	"runtime/debug"
	"time"

	"github.com/wilco-p2p/wilco/dedup"
	"github.com/wilco-p2p/wilco/node/internal/core"
	"github.com/wilco-p2p/wilco/protocol"
)

// serve takes a REQUEST from its arrival to its result: find a slot and room for
// the reply, claim the record, run the handler, record the outcome, and deliver it.
func (r *Run) serve() {
	defer r.awaitDeliveries()
	for r.admit() {
		if readmit := r.claimAndRun(); !readmit {
			return
		}
	}
}

// awaitDeliveries keeps the reply counted against the quota until it has been sent.
func (r *Run) awaitDeliveries() {
	r.leaveAdmission()
	r.deliveries.Wait()
	r.outcome = dedup.Outcome{} // The program may keep the handler's context, and with it the run.
	if r.out != nil {
		r.out.hold.Release()
	}
}

// claimAndRun takes an admitted run to its end, unless it has to be admitted again.
func (r *Run) claimAndRun() (readmit bool) {
	rc, m := r.rc, r.msg
	claim, record, err := rc.ledger.Claim(rc.rt.Life, &dedup.Request{
		Key: r.key, Op: r.op.Name, Kind: m.request.Kind, Fingerprint: m.fingerprint, MetaFingerprint: m.metaFingerprint,
		Idempotent: r.op.Idempotent, Transactional: r.op.Transactional,
		Remaining: r.remaining(), Arrived: m.arrived, Run: r,
	})
	switch {
	case errors.Is(err, dedup.ErrFull): // A full ledger has looked for the record.
		r.withdraw()
		r.refuse(rc.ledgerFault(err, protocol.RanNo))
	case err != nil:
		r.withdraw()
		r.refuse(rc.ledgerFault(err, m.ranWithoutLookup()))
	case record != nil:
		r.withdraw()
		r.yieldTo(record)
	case !m.namesCurrentLedger():
		r.withdraw()
		r.record(claim, &dedup.Outcome{Fault: errLedgerChanged}, nil)
	case !r.tryReserveReply():
		// The operation gave its first long reply while the claim was being written.
		// A request waits for room without a claim, so that a crash does not leave it
		// interrupted.
		r.withdraw()
		if err = rc.ledger.Release(rc.rt.Life, claim); err == nil {
			return true
		}
		r.refuse(rc.ledgerFault(err, protocol.RanUnknown))
	default:
		r.watchAdmission()
		r.again = claim.Again
		if r.op.Transactional {
			r.runInTransaction(claim)
		} else {
			r.runHandler(claim, nil)
		}
	}
	return false
}

// yieldTo ends the run in favour of a record that was there first.
func (r *Run) yieldTo(record *dedup.Record) {
	r.mu.Lock()
	alone := r.stage == lookingUp // No other message can have joined it yet.
	r.mu.Unlock()
	if !alone {
		r.refuse(errAskAgain)
		return
	}
	r.end()
	r.msg.replay(record)
}

// runHandler runs the handler under a claim, frees its slot when it returns, and
// records the outcome. tx is nil unless the operation is transactional.
func (r *Run) runHandler(claim dedup.Claim, tx *dedup.Tx) {
	began := core.NowAfter(r.msg.arrived)
	if err := r.start(began); err != nil {
		if tx != nil {
			tx.Rollback()
		}
		r.pool.Release(0)
		r.abandonClaim(claim, err)
		return
	}
	var reply []byte
	err := errPanic
	// This is deferred so that neither a panic nor runtime.Goexit leaves the claim open.
	defer func() {
		if errors.Is(err, errPanic) {
			r.logger().Error("a handler panicked", "panic", recover(), "stack", string(debug.Stack()))
		}
		worked := time.Since(began)
		stopped := r.endContext(began.Add(worked), r.causeAfter(err))
		outcome := r.setOutcome(reply, err, stopped)
		r.countReply(outcome, worked)
		r.pool.Release(worked)
		outcome.Queued, outcome.Worked = began.Sub(r.msg.arrived), worked
		if tx != nil {
			r.commit(claim, tx, outcome, err)
		} else {
			r.record(claim, outcome, err)
		}
	}()
	reply, err = r.callHandler(tx)
}

func (r *Run) callHandler(tx *dedup.Tx) ([]byte, error) {
	ctx, m := context.Context(handlerContext{r}), r.msg
	if tx != nil {
		ctx = tx.Context(ctx)
	}
	reply, err := r.op.Handler(ctx, Request{
		Key: r.key, Op: r.op.Name, Body: m.body, Meta: m.request.Meta,
		Hops: r.rc.hopsLeft(m.request), Again: r.again, Run: r,
	})
	if err != nil {
		// The Error method is the program's code too, and panics on a nil pointer.
		// That must happen here, where it counts as the handler's panic.
		_ = err.Error()
	}
	return reply, err
}
