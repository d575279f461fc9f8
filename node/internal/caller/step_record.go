package caller

import (
	"bytes"
	"context"
	"time"

	"github.com/wilco-p2p/wilco/dedup"
	"github.com/wilco-p2p/wilco/node/internal/core"
	"github.com/wilco-p2p/wilco/protocol"
)

// step is a call or a send that its handler has named (spec H7 to H9).
//
// The peer that it goes to tells duplicates by their sender, and each replica
// sends under its own identity. So the step is recorded in the parent's ledger,
// which replicas share: before it is sent, and again with its result.
type step struct {
	parent core.Ancestry
	rt     *core.Runtime
	name   *core.StepName
	key    dedup.StepKey
	// ledger is nil if the parent runs in another process.
	ledger *dedup.Ledger
	record dedup.StepRecord

	// earlier is what another run recorded, if any did.
	earlier *dedup.StepRecord
	// foreign means that another identity may have sent the step, so that this
	// node cannot ask what became of it.
	foreign bool
	// begun means that this call has recorded the step as sent.
	begun bool

	// chunks are those of a streamed reply, until they pass the body limit.
	chunks    [][]byte
	chunkSize int
}

var errStepUnknown = protocol.Faultf(protocol.Interrupted, protocol.RanUnknown,
	"another run of this request may have sent this step, and what became of it cannot be learned here, so it is not sent again; check its effect")

// openStep waits for the turn of the call's name, and looks the step up. op tells
// a send from a call. Unless it fails, close must follow.
func (c *Call) openStep(ctx context.Context, op string) (*step, *protocol.Fault) {
	parent := c.parent.Ancestry()
	name, succeeded, err := parent.Steps.Acquire(ctx, c.Request.ID)
	if err != nil {
		return nil, core.ContextFault(ctx)
	}
	s := &step{
		parent: parent, rt: c.caller.rt, name: name, key: dedup.StepKey{Parent: parent.Key, ID: c.Request.ID}, ledger: parent.Ledger,
		record:  dedup.StepRecord{Op: c.Request.Op, Fingerprint: protocol.NewFingerprint(op, c.Body), Sender: c.caller.rt.ID},
		foreign: parent.Elsewhere,
	}
	if succeeded {
		s.close(true)
		return nil, protocol.Faultf(protocol.Conflict, protocol.RanYes,
			"the step %q has already succeeded in this run, and a name stands for one call; number the steps, as in %q", c.Step, c.Step+"-2")
	}
	if fault := s.lookUp(ctx); fault != nil {
		s.close(false)
		return nil, fault
	}
	return s, nil
}

func (s *step) close(succeeded bool) {
	if succeeded {
		s.parent.Steps.NoteTaken()
	}
	s.name.Release(succeeded)
}

func (s *step) lookUp(ctx context.Context) *protocol.Fault {
	if s.ledger == nil {
		return nil
	}
	earlier, err := s.ledger.LookupStep(ctx, s.key)
	if err != nil {
		return stepLedgerFault(ctx, err)
	}
	return s.meet(earlier)
}

// meet takes in what another run recorded, which may be nil.
func (s *step) meet(earlier *dedup.StepRecord) *protocol.Fault {
	if earlier == nil {
		return nil
	}
	s.parent.Steps.NoteTaken()
	s.earlier, s.foreign = earlier, earlier.Sender != s.record.Sender
	if earlier.Fingerprint == s.record.Fingerprint {
		return nil
	}
	ran := protocol.RanUnknown
	if o := earlier.Outcome; o != nil && (o.Fault == nil || o.Fault.Ran == protocol.RanYes) {
		ran = protocol.RanYes
	}
	return protocol.Faultf(protocol.Conflict, ran,
		"this request has already taken a step of this name, with another operation or body; a step must be the same in every run")
}

// begin records that the step is about to go to peer and ledger.
func (s *step) begin(ctx context.Context, peer string, ledger protocol.ID, idempotent bool) *protocol.Fault {
	if s.ledger == nil || s.foreign || s.earlier != nil || s.begun && s.record.Ledger == ledger && s.record.Idempotent == idempotent {
		return nil
	}
	s.release() // It has moved, which it may only if it did not run or may run twice.
	s.record.Peer, s.record.Ledger, s.record.Idempotent = peer, ledger, idempotent
	rival, err := s.ledger.BeginStep(ctx, s.key, &s.record, time.Until(s.parent.Deadline))
	if err != nil {
		return stepLedgerFault(ctx, err)
	}
	s.begun = rival == nil
	fault := s.meet(rival)
	s.foreign = rival != nil // It is under way in a run that has lost its claim.
	return fault
}

// release takes back begin. If that fails, the step is only left unknown.
func (s *step) release() {
	if s.begun {
		s.begun = s.ledger.ReleaseStep(s.rt.Life, s.key) != nil
	}
}

// finish records the step's result. Without it, only this node can learn the result.
func (s *step) finish(o *dedup.Outcome) {
	if s.ledger == nil {
		return
	}
	s.record.Outcome = o
	if err := s.ledger.FinishStep(s.rt.Life, s.key, &s.record, time.Until(s.parent.Deadline)); err != nil && s.rt.Life.Err() == nil {
		s.rt.Log.Warn("a step's result could not be recorded", "caller", s.parent.Key.Caller, "request", s.parent.Key.ID, "step", s.key.ID, "error", err)
	}
}

func stepLedgerFault(ctx context.Context, err error) *protocol.Fault {
	if ctx.Err() != nil {
		return core.ContextFault(ctx)
	}
	return protocol.Faultf(protocol.Busy, protocol.RanUnknown, "this node cannot record the step in its ledger: %v", err)
}

func (s *step) keep(chunk []byte, limit int) {
	s.chunkSize += protocol.ChunkCost(chunk)
	if s.chunkSize > limit {
		s.chunks = nil
		return
	}
	s.chunks = append(s.chunks, bytes.Clone(chunk))
}
