package receiver

import (
	"errors"

	"github.com/wilco-p2p/wilco/dedup"
	"github.com/wilco-p2p/wilco/node/internal/core"
	"github.com/wilco-p2p/wilco/protocol"
)

// record ends the claim in the ledger, and only then tells the followers.
// handlerErr is nil unless the handler ran and failed.
func (r *Run) record(claim dedup.Claim, o *dedup.Outcome, handlerErr error) {
	ledger, life, f := r.rc.ledger, r.rc.rt.Life, o.Fault
	var err error
	switch {
	case f != nil && f.Code == protocol.Interrupted:
		err = ledger.InterruptWith(life, claim, f)
		o = r.answerForInterrupted(o, handlerErr)
	case handlerErr != nil && f.Code == protocol.Busy && f.Ran == protocol.RanUnknown:
		err = ledger.Interrupt(life, claim) // The handler was overloaded. The next start must know of this one.
	case f != nil && f.Refusal():
		if err = ledger.Release(life, claim); err == nil {
			r.refuse(f)
			return
		}
	default:
		if err = ledger.Finish(life, claim, o); err == nil {
			r.forgetSteps()
		}
	}
	if err != nil {
		o = r.answerForUnrecorded(o, err)
	}
	r.deliver(o)
}

// abandonClaim gives up the claim of a handler that must not start.
func (r *Run) abandonClaim(claim dedup.Claim, why error) {
	if !errors.Is(why, protocol.Cancelled) {
		r.record(claim, &dedup.Outcome{Fault: r.refusalFor(why)}, nil)
		return
	}
	ran := protocol.RanNo
	if claim.Again {
		ran = protocol.RanUnknown
	}
	r.record(claim, &dedup.Outcome{Fault: protocol.Faultf(protocol.Cancelled, ran, "%s", core.ReasonOf(why))}, nil)
}

// answerForInterrupted asks the caller to send the request again, if it may start
// again (spec R18). Otherwise the answer is o.
func (r *Run) answerForInterrupted(o *dedup.Outcome, handlerErr error) *dedup.Outcome {
	switch f := o.Fault; {
	case !r.op.rerunnable():
	case r.rc.rt.Draining():
		return &dedup.Outcome{Fault: protocol.Faultf(protocol.Draining, protocol.RanUnknown, "%s", f.Message)}
	case f == errCutOff:
		return &dedup.Outcome{Fault: errSendAgain}
	case r.restartsAfter(handlerErr) && !streamed(o):
		return &dedup.Outcome{Fault: protocol.Faultf(protocol.NotFound, protocol.RanUnknown, "%s; %s", f.Message, errSendAgain.Message)}
	}
	return o
}

// maxCrashStarts bounds how often one call starts a process that keeps dying.
const maxCrashStarts = 3

// restartsAfter reports whether err is a crash after which the handler may start again.
// The attempt number stands in for a count of starts, because every replica sees it
// and a new call begins it afresh. It counts refused attempts too, so the first crash
// of a request is forgiven whatever the number.
func (r *Run) restartsAfter(err error) bool {
	return handlerErrorOf(err).Crashed && (!r.again || r.msg.request.Attempt < maxCrashStarts)
}

// answerForUnrecorded is what may be said of an outcome that the ledger failed to record.
func (r *Run) answerForUnrecorded(o *dedup.Outcome, err error) *dedup.Outcome {
	if errors.Is(err, dedup.ErrLost) {
		return &dedup.Outcome{Fault: errAskAgain}
	}
	if r.rc.rt.Life.Err() == nil {
		r.logger().Error("a result could not be recorded", "error", err)
	}
	if r.op.Transactional {
		return &dedup.Outcome{Fault: errSendAgain} // The ledger knows whether it was committed.
	}
	if r.msg.request.Kind != protocol.KindKey && (o.Fault == nil || o.Fault.Ran == protocol.RanYes) {
		return o // It has only one caller, who can have it all the same.
	}
	return &dedup.Outcome{Fault: protocol.Faultf(protocol.Interrupted, protocol.RanUnknown, "the peer could not record the result")}
}

// refuse ends the run with a refusal, and records nothing.
func (r *Run) refuse(f *protocol.Fault) {
	switch {
	case f.Ran != protocol.RanNo:
	case !r.msg.namesCurrentLedger():
		f = errLedgerChanged
	case r.mayHaveRun():
		f = withRan(f, protocol.RanUnknown)
	}
	r.deliver(&dedup.Outcome{Fault: f})
}

// mayHaveRun reports whether the request may have had effects although this run
// is refused (spec R19).
func (r *Run) mayHaveRun() bool {
	if r.again || r.steps.Taken() {
		return true
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.predatesLedger
}

// deliver ends the run, and sends o to its followers.
func (r *Run) deliver(o *dedup.Outcome) {
	followers := r.end()
	_ = r.endContext(r.msg.arrived, core.ErrReturned) // in case the handler never started
	r.reportEnd(o)
	o = r.disclosable(o)
	if r.finishFeeds(o) {
		return
	}
	for i, f := range followers {
		if i == len(followers)-1 {
			f.sendOutcome(o, false)
		} else {
			r.goDeliver(func() { f.sendOutcome(o, false) }) // One slow link delays no other.
		}
	}
}

// goDeliver runs send in a goroutine, which the run's worker waits for.
func (r *Run) goDeliver(send func()) {
	r.deliveries.Add(1)
	if !r.rc.rt.Go(func() { defer r.deliveries.Done(); send() }) {
		r.deliveries.Done()
	}
}

func (r *Run) reportEnd(o *dedup.Outcome) {
	if !r.rc.rt.Observed() {
		return
	}
	e := r.msg.event(core.EventServed, r.lineage(), o.Fault)
	e.Queued, e.Worked, e.State = o.Queued, o.Worked, string(core.DegradedOf(o.Meta).Kind)
	r.rc.rt.Emit(&e)
}
