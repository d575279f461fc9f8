package node

import (
	"bytes"
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/wilco-p2p/wilco/dedup"
	"github.com/wilco-p2p/wilco/node/internal/core"
	"github.com/wilco-p2p/wilco/node/internal/outbox"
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

var errStepUnknown = protocol.Faultf(ErrInterrupted, RanUnknown,
	"another run of this request may have sent this step, and what became of it cannot be learned here, so it is not sent again; check its effect")

// openStep waits for the turn of the call's name, and looks the step up. op tells
// a send from a call. Unless it fails, close must follow.
func (c *call) openStep(ctx context.Context, op string) (*step, *protocol.Fault) {
	parent := core.ParentOf(ctx).Ancestry()
	name, succeeded, err := parent.Steps.Acquire(ctx, c.request.ID)
	if err != nil {
		return nil, core.ContextFault(ctx)
	}
	s := &step{
		parent: parent, rt: c.node.rt, name: name, key: dedup.StepKey{Parent: parent.Key, ID: c.request.ID}, ledger: parent.Ledger,
		record:  dedup.StepRecord{Op: c.request.Op, Fingerprint: protocol.NewFingerprint(op, c.body), Sender: c.node.ID()},
		foreign: parent.Elsewhere,
	}
	if succeeded {
		s.close(true)
		return nil, protocol.Faultf(ErrConflict, RanYes,
			"the step %q has already succeeded in this run, and a name stands for one call; number the steps, as in %q", c.step, c.step+"-2")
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
	ran := RanUnknown
	if o := earlier.Outcome; o != nil && (o.Fault == nil || o.Fault.Ran == RanYes) {
		ran = RanYes
	}
	return protocol.Faultf(ErrConflict, ran,
		"this request has already taken a step of this name, with another operation or body; a step must be the same in every run")
}

// begin records that the step is about to go to peer and ledger.
func (s *step) begin(ctx context.Context, peer string, ledger ID, idempotent bool) *protocol.Fault {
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
	return protocol.Faultf(ErrBusy, RanUnknown, "this node cannot record the step in its ledger: %v", err)
}

// runStep is run for a step. It replays the result if there is one.
func (c *call) runStep(ctx context.Context) *protocol.Fault {
	s, fault := c.openStep(ctx, c.request.Op)
	if fault != nil {
		return fault
	}
	c.asStep = s
	switch earlier := s.earlier; {
	case earlier != nil && earlier.Outcome != nil:
		return c.replayStep(ctx, earlier.Outcome)
	case earlier != nil && !s.foreign:
		c.wallStart = earlier.Sent
		c.tally.resume(earlier.Peer, earlier.Ledger, earlier.Idempotent)
	case earlier != nil && !earlier.Idempotent:
		return errStepUnknown
	}
	c.depart = c.departStep
	if yield := c.reader.yield; yield != nil {
		c.reader.yield = func(chunk []byte, err error) bool {
			s.keep(chunk, c.node.cfg.Limits.Body)
			return yield(chunk, err)
		}
		defer func() { c.reader.yield = yield }()
	}
	return c.run(ctx)
}

func (s *step) keep(chunk []byte, limit int) {
	s.chunkSize += protocol.ChunkCost(chunk)
	if s.chunkSize > limit {
		s.chunks = nil
		return
	}
	s.chunks = append(s.chunks, bytes.Clone(chunk))
}

// departStep comes before each REQUEST of a step.
func (c *call) departStep(ctx context.Context) *protocol.Fault {
	s, t := c.asStep, &c.tally
	if fault := s.begin(ctx, c.to.id, t.ledger, t.idempotent); fault != nil || !s.foreign {
		return fault
	}
	if !t.idempotent {
		c.settle(c.judge(nil)) // The peer was reached, and nothing there has failed.
		return errStepUnknown
	}
	t.olderOpen, c.request.Elsewhere = true, true
	return nil
}

// replayStep gives the call the result that an earlier run recorded.
func (c *call) replayStep(ctx context.Context, o *dedup.Outcome) *protocol.Fault {
	c.tally.started = o.Fault == nil || o.Fault.Ran == RanYes
	for _, chunk := range o.Chunks {
		if fault := c.readChunks(ctx, &news{chunks: [][]byte{bytes.Clone(chunk)}}); fault != nil {
			return fault
		}
	}
	c.reader.tail = bytes.Clone(o.Body)
	c.result = &protocol.Result{Fault: o.Fault, Meta: maps.Clone(o.Meta), Replayed: true}
	return o.Fault
}

// closeStep records what the call has learned of its step.
func (c *call) closeStep(succeeded bool) {
	s, r := c.asStep, c.result
	defer s.close(succeeded)
	if !c.tally.untouched() {
		s.parent.Steps.NoteTaken()
	}
	switch {
	case s.earlier != nil && s.earlier.Outcome != nil:
	case r == nil && c.tally.untouched():
		s.release()
	case r == nil, s.chunkSize > c.node.cfg.Limits.Body:
	case r.Fault == nil:
		s.finish(&dedup.Outcome{Chunks: s.chunks, Body: slices.Concat(c.reader.joined, c.reader.tail), Meta: maps.Clone(r.Meta)})
	case r.Fault.Code != ErrInterrupted && r.Fault.Code != ErrGone: // An operator may yet resolve the one, and the other is this caller's loss.
		fault := *r.Fault
		fault.Ran = c.tally.conclude(r.Fault, true)
		s.finish(&dedup.Outcome{Fault: &fault, Chunks: s.chunks, Meta: maps.Clone(r.Meta)})
	}
}

// storeStep is store, unless an earlier run left the step in some replica's outbox.
func (c *call) storeStep(ctx context.Context) (err error) {
	s, fault := c.openStep(ctx, "send "+c.request.Op)
	if fault != nil {
		return fault
	}
	defer func() { s.close(err == nil) }()
	if s.earlier != nil && s.earlier.Outcome != nil {
		return nil
	}
	if fault := s.begin(ctx, c.to.id, ID{}, false); fault != nil {
		return fault
	}
	if s.foreign || s.earlier != nil && s.earlier.Peer != c.to.id {
		return errStepUnknown
	}
	switch err = c.store(ctx); {
	case err == nil:
		s.finish(new(dedup.Outcome))
	case errors.Is(err, outbox.ErrUnsure):
		s.parent.Steps.NoteTaken()
	default:
		s.release()
	}
	return err
}
