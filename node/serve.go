package node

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
// the reply, claim, run the handler, record, deliver.
func (r *run) serve() {
	defer r.awaitDeliveries()
	for r.admit() && r.claim() { //nolint:revive // The two steps are the body.
	}
}

// awaitDeliveries keeps the run counted for as long as anything refers to its reply.
func (r *run) awaitDeliveries() {
	r.leaveAdmission()
	r.deliveries.Wait()
	if r.out != nil {
		r.out.hold.Release()
	}
}

// claim takes an admitted run to its end, unless it has to be admitted again.
func (r *run) claim() (again bool) {
	n := r.node
	claim, record, err := n.ledger.Claim(n.rt.Life, &dedup.Request{
		Key: r.key, Op: r.op.Name, Kind: r.request.Kind, Fingerprint: r.fingerprint, MetaFingerprint: r.metaFingerprint,
		Idempotent: r.op.Idempotent, Transactional: r.op.transactional,
		Remaining: r.remaining(), Arrived: r.arrived, Run: r,
	})
	switch {
	case err != nil:
		r.withdraw()
		r.refuse(n.ledgerFault(err, r.ranAfter(err)))
	case record != nil:
		r.withdraw()
		r.yieldTo(record)
	case !r.addressed():
		r.withdraw()
		r.record(claim, &dedup.Outcome{Fault: errLedgerChanged}, nil)
	case !r.tryExpect():
		// A long reply came while the claim was written. A request that waits for
		// room holds no claim, so that a crash does not leave it interrupted.
		r.withdraw()
		if err = n.ledger.Release(n.rt.Life, claim); err == nil {
			return true
		}
		r.refuse(n.ledgerFault(err, RanUnknown))
	default:
		r.watchAdmission()
		r.public.Again = claim.Again
		if r.op.transactional {
			r.transact(claim)
		} else {
			r.work(claim, nil)
		}
	}
	return false
}

// screen is the reason, if any, to refuse the request should it be new.
func (r *run) screen() *protocol.Fault {
	switch {
	case !r.mayCall(r.request.Op): // A revocation stops only the runs that are in the table.
		return protocol.Faultf(ErrDenied, RanNo, "the caller's grant was revoked")
	case r.op == nil:
		return protocol.Faultf(ErrUnknownOp, RanNo, "the peer has no operation %q", r.request.Op)
	case r.request.Hops == 0:
		return protocol.Faultf(ErrHopLimit, RanNo, "the chain of calls has reached its limit of hops; look for a loop")
	case len(r.request.Path) > protocol.MaxPath:
		return protocol.Faultf(ErrBadRequest, RanNo, "the path has %d tokens; the limit is %d", len(r.request.Path), protocol.MaxPath)
	case r.node.rt.Draining():
		return r.refusalFor(core.ErrShutdown)
	}
	return r.op.checkProtocol(r.request.Meta)
}

var errCappedInQueue = errors.New("no slot came free within the time that this node allows a request")

// refusalFor words the reason why a run did not get to start.
func (r *run) refusalFor(err error) *protocol.Fault {
	switch late := errors.Is(err, context.DeadlineExceeded); {
	case late && r.outlivedByCaller():
		return r.pool.Refusal(errCappedInQueue) // the caller still has time to try again
	case late:
		return protocol.Faultf(ErrDeadline, RanNo, "the deadline passed before the handler could start")
	case errors.Is(err, core.ErrShutdown):
		return protocol.Faultf(ErrDraining, RanNo, "the peer is shutting down")
	case errors.Is(err, dedup.ErrLost):
		return errAskAgain
	}
	return r.pool.Refusal(err)
}

// ranAfter is the ran of a claim that failed. Only a full ledger has looked.
func (r *run) ranAfter(err error) Ran {
	if errors.Is(err, dedup.ErrFull) {
		return RanNo
	}
	return r.unlooked()
}

func (n *Node) ledgerFault(err error, ran Ran) *protocol.Fault {
	why, retryAfter := "the peer's ledger is not available", 500*time.Millisecond
	switch full, overQuota := errors.AsType[*dedup.FullError](err); {
	case overQuota:
		why, retryAfter = full.Error(), max(retryAfter, full.RetryAfter)
	case errors.Is(err, dedup.ErrFull):
		why = "the peer's ledger is full, because its disk is"
	default:
		n.rt.Log.Error("the ledger failed", "error", err)
	}
	f := protocol.Faultf(ErrBusy, ran, "%s", why)
	f.RetryAfter = protocol.ToMillis(retryAfter)
	return f
}

// yieldTo gives way to a record that was there first.
func (r *run) yieldTo(record *dedup.Record) {
	r.mu.Lock()
	alone := r.stage == looking
	r.mu.Unlock()
	if !alone {
		r.refuse(errAskAgain)
		return
	}
	r.vacate()
	r.replay(record)
}

// refuse turns the run's followers away, and records nothing.
func (r *run) refuse(f *protocol.Fault) {
	switch {
	case f.Ran != RanNo:
	case !r.addressed():
		f = errLedgerChanged
	case r.mayHaveRun():
		f = unsure(f)
	}
	r.deliver(&dedup.Outcome{Fault: f})
}

// mayHaveRun reports whether the request may have had effects although this run
// is refused (spec R19).
func (r *run) mayHaveRun() bool {
	if r.public.Again || r.steps.Taken() {
		return true
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.predatesLedger
}

// work runs the handler under a claim, and holds a slot until it returns.
// tx is nil unless the operation is transactional.
func (r *run) work(claim dedup.Claim, tx *dedup.Tx) {
	began := core.NowAfter(r.arrived)
	if err := r.begin(began); err != nil {
		if tx != nil {
			tx.Rollback()
		}
		r.pool.Release(0)
		r.forgo(claim, err)
		return
	}
	r.public = Request{
		ID: r.id, Caller: r.key.Caller, Op: r.op.Name, Body: r.body, Meta: r.request.Meta, Again: claim.Again, run: r,
		Hops: r.node.hopsLeft(r.request),
	}
	var reply []byte
	err := errPanic
	// Deferred, so that neither a panic nor runtime.Goexit leaves the claim open.
	defer func() {
		if errors.Is(err, errPanic) {
			r.logger().Error("a handler panicked", "panic", recover(), "stack", string(debug.Stack()))
		}
		worked := time.Since(began)
		stopped := r.release(began.Add(worked), r.endCause(err))
		outcome := r.outcomeOf(reply, err, stopped)
		r.countReply(outcome, worked)
		r.pool.Release(worked)
		outcome.Queued, outcome.Worked = began.Sub(r.arrived), worked
		if tx != nil {
			r.commit(claim, tx, outcome, err)
		} else {
			r.record(claim, outcome, err)
		}
	}()
	reply, err = r.handle(tx)
}

// handle calls the handler. Its error is its code too, and may panic, as a nil
// pointer does: that must happen here, where it is caught.
func (r *run) handle(tx *dedup.Tx) ([]byte, error) {
	ctx := context.Context(handlerContext{r})
	if tx != nil {
		ctx = tx.Context(ctx)
	}
	reply, err := r.op.handler(ctx, &r.public)
	if err != nil {
		_ = err.Error()
	}
	return reply, err
}
