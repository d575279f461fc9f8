package node

import (
	"context"
	"errors"

	"github.com/wilco-p2p/wilco/dedup"
	"github.com/wilco-p2p/wilco/protocol"
)

// transact is work for a transactional operation. Until it has a connection the
// run counts as queued, so a cancel, a deadline or a drain finds it not started.
func (r *run) transact(claim dedup.Claim) {
	ctx, done := r.enqueue()
	defer done()
	tx, err := r.node.ledger.Begin(ctx, claim)
	if err == nil {
		r.work(claim, tx)
		return
	}
	r.pool.Release(0)
	if ctx.Err() != nil {
		r.forgo(claim, context.Cause(ctx))
		return
	}
	r.record(claim, &dedup.Outcome{Fault: r.node.ledgerFault(err, RanNo)}, nil)
}

// commit is record for a run in a transaction, whose handler returned err. Only
// a success is committed. A failure that was the database's doing is not the
// request's result: the run is left interrupted, and so starts again.
func (r *run) commit(claim dedup.Claim, tx *dedup.Tx, o *dedup.Outcome, err error) {
	if o.Fault == nil {
		if err = tx.Commit(r.node.rt.Life, o); !errors.Is(err, dedup.ErrRolledBack) {
			if err != nil {
				o = r.unrecorded(o, err)
			} else {
				r.forgetSteps()
			}
			r.deliver(o)
			return
		}
		r.logger().Warn("a handler's transaction did not commit", "error", err)
		o.Body, o.Fault = nil, protocol.Faultf(ErrFailed, RanYes, "the handler's writes could not be committed; the peer's log has the details")
	}
	tx.Rollback()
	if (o.Fault.Code == ErrFailed || o.Fault.Code == ErrBadRequest) && tx.Transient(err) {
		o = &dedup.Outcome{Fault: errCutOff}
	}
	r.record(claim, o, err)
}
