package receiver

import (
	"context"
	"errors"

	"github.com/wilco-p2p/wilco/dedup"
	"github.com/wilco-p2p/wilco/protocol"
)

// runInTransaction is runHandler for a transactional operation. Until the run has a
// connection it counts as queued, so a cancel, a deadline or a drain finds it not started.
func (r *Run) runInTransaction(claim dedup.Claim) {
	ctx, done := r.enqueue()
	defer done()
	tx, err := r.rc.ledger.Begin(ctx, claim)
	if err == nil {
		r.runHandler(claim, tx)
		return
	}
	r.pool.Release(0)
	if ctx.Err() != nil {
		r.abandonClaim(claim, context.Cause(ctx))
		return
	}
	r.record(claim, &dedup.Outcome{Fault: r.rc.ledgerFault(err, protocol.RanNo)}, nil)
}

// commit is record for a run in a transaction, whose handler returned err. Only
// a success is committed. A failure that the database caused is not the request's
// result: the run is left interrupted, and so starts again.
func (r *Run) commit(claim dedup.Claim, tx *dedup.Tx, o *dedup.Outcome, err error) {
	if o.Fault == nil {
		switch err = tx.Commit(r.rc.rt.Life, o); {
		case err == nil:
			r.forgetSteps()
			r.deliver(o)
			return
		case !errors.Is(err, dedup.ErrRolledBack):
			r.deliver(r.answerForUnrecorded(o, err))
			return
		}
		r.logger().Warn("a handler's transaction did not commit", "error", err)
		o.Body = nil
		o.Fault = protocol.Faultf(protocol.Failed, protocol.RanYes, "the handler's writes could not be committed; the peer's log has the details")
	}
	tx.Rollback()
	if (o.Fault.Code == protocol.Failed || o.Fault.Code == protocol.BadRequest) && tx.Transient(err) {
		o = &dedup.Outcome{Fault: errCutOff}
	}
	r.record(claim, o, err)
}
