package node

import (
	"errors"

	"github.com/wilco-p2p/wilco/dedup"
	"github.com/wilco-p2p/wilco/node/internal/core"
	"github.com/wilco-p2p/wilco/protocol"
)

// forgo gives up a claim whose handler must not start.
func (r *run) forgo(claim dedup.Claim, why error) {
	if !errors.Is(why, ErrCancelled) {
		r.record(claim, &dedup.Outcome{Fault: r.refusalFor(why)}, nil)
		return
	}
	ran := RanNo
	if claim.Again {
		ran = RanUnknown
	}
	r.record(claim, &dedup.Outcome{Fault: protocol.Faultf(ErrCancelled, ran, "%s", core.ReasonOf(why))}, nil)
}

// record settles the claim in the ledger, and only then tells the followers.
// cause is the handler's error, if it ran and failed.
func (r *run) record(claim dedup.Claim, o *dedup.Outcome, cause error) {
	n, f := r.node, o.Fault
	var err error
	switch {
	case f != nil && f.Code == ErrInterrupted:
		err = n.ledger.InterruptWith(n.rt.Life, claim, f)
		switch {
		case !r.op.rerunnable():
		case n.rt.Draining():
			o = &dedup.Outcome{Fault: protocol.Faultf(ErrDraining, RanUnknown, "%s", f.Message)}
		case f == errCutOff:
			o = &dedup.Outcome{Fault: errSendAgain}
		case r.restarts(cause, o):
			o = &dedup.Outcome{Fault: protocol.Faultf(ErrNotFound, RanUnknown, "%s; %s", f.Message, errSendAgain.Message)}
		}
	case cause != nil && f.Code == ErrBusy && f.Ran == RanUnknown:
		err = n.ledger.Interrupt(n.rt.Life, claim) // Overloaded: the next start must know of this one
	case f != nil && f.Refusal():
		if err = n.ledger.Release(n.rt.Life, claim); err == nil {
			r.refuse(f)
			return
		}
	default:
		if err = n.ledger.Finish(n.rt.Life, claim, o); err == nil {
			r.forgetSteps()
		}
	}
	if err != nil {
		o = r.unrecorded(o, err)
	}
	r.deliver(o)
}

// unrecorded is what may be said of an outcome that the ledger did not take.
func (r *run) unrecorded(o *dedup.Outcome, err error) *dedup.Outcome {
	if errors.Is(err, dedup.ErrLost) {
		return &dedup.Outcome{Fault: errAskAgain}
	}
	if r.node.rt.Life.Err() == nil {
		r.logger().Error("a result could not be recorded", "error", err)
	}
	if r.op.transactional {
		return &dedup.Outcome{Fault: errSendAgain} // the ledger knows whether it was committed
	}
	if r.request.Kind != protocol.KindKey && (o.Fault == nil || o.Fault.Ran == RanYes) {
		return o // its one caller can have it all the same
	}
	return &dedup.Outcome{Fault: protocol.Faultf(ErrInterrupted, RanUnknown, "the peer could not record the result")}
}

// deliver ends the run with o.
func (r *run) deliver(o *dedup.Outcome) {
	followers := r.vacate()
	_ = r.release(r.arrived, core.ErrReturned) // for a run that never started
	r.reportEnd(o)
	o = r.disclosable(o)
	if r.closeOutput(o) {
		return
	}
	for i, f := range followers {
		if i == len(followers)-1 {
			f.finish(o, false)
		} else {
			r.deliverAside(func() { f.finish(o, false) }) // one slow link delays no other
		}
	}
}

// deliverAside runs a delivery that the run's worker waits for.
func (r *run) deliverAside(send func()) {
	r.deliveries.Add(1)
	if !r.node.rt.Go(func() { defer r.deliveries.Done(); send() }) {
		r.deliveries.Done()
	}
}

func (r *run) reportEnd(o *dedup.Outcome) {
	if !r.node.rt.Observed() {
		return
	}
	e := r.event(EventServed, r.lineage(), o.Fault)
	e.Queued, e.Worked, e.State = o.Queued, o.Worked, string(DegradedOf(o.Meta).Kind)
	r.node.rt.Emit(&e)
}
