package caller

import (
	"bytes"
	"context"
	"errors"
	"maps"
	"slices"

	"github.com/wilco-p2p/wilco/dedup"
	"github.com/wilco-p2p/wilco/node/internal/caller/fsm"
	"github.com/wilco-p2p/wilco/node/internal/core"
	"github.com/wilco-p2p/wilco/protocol"
)

// runStep is run for a step. It replays the result if an earlier run recorded one.
func (c *Call) runStep(ctx context.Context) *protocol.Fault {
	s, fault := c.openStep(ctx, c.Request.Op)
	if fault != nil {
		return fault
	}
	c.turn = s
	switch earlier := s.earlier; {
	case earlier != nil && earlier.Outcome != nil:
		return c.replayStep(ctx, earlier.Outcome)
	case earlier != nil && !s.foreign:
		c.WallStart = earlier.Sent
		c.recoverAttempts(fsm.Summary{Peer: earlier.Peer, Ledger: earlier.Ledger, Idempotent: earlier.Idempotent, Durable: true, Open: true})
	case earlier != nil && !earlier.Idempotent:
		return errStepUnknown
	}
	if yield := c.reader.yield; yield != nil {
		c.reader.yield = func(chunk []byte, err error) bool {
			s.keep(chunk, c.caller.rt.Limits.Body)
			return yield(chunk, err)
		}
		defer func() { c.reader.yield = yield }()
	}
	return c.run(ctx)
}

// recoverAttempts tells the machine what an earlier run recorded of the step.
func (c *Call) recoverAttempts(s fsm.Summary) {
	c.step(&fsm.Event{Kind: fsm.Recovered, Earlier: new(fsm.Resume(s, false))})
}

// recordStep comes before each REQUEST of a step (spec H7, H8).
func (c *Call) recordStep(ctx context.Context) *protocol.Fault {
	s, idempotent := c.turn, c.machine.Idempotent()
	if fault := s.begin(ctx, c.To.ID, c.machine.Ledger(), idempotent); fault != nil {
		return fault
	}
	if s.foreign && !idempotent {
		c.releasePermit(c.judge(nil)) // The peer was reached, and nothing there has failed.
		return errStepUnknown
	}
	return nil
}

// replayStep gives the call the result that an earlier run recorded.
func (c *Call) replayStep(ctx context.Context, o *dedup.Outcome) *protocol.Fault {
	if o.Fault == nil || o.Fault.Ran == protocol.RanYes {
		c.recoverAttempts(fsm.Summary{Ran: protocol.RanYes})
	}
	for _, chunk := range o.Chunks {
		if fault := c.readChunks(ctx, [][]byte{bytes.Clone(chunk)}); fault != nil {
			return fault
		}
	}
	result := &protocol.Result{Fault: o.Fault, Meta: maps.Clone(o.Meta), Replayed: true}
	c.step(&fsm.Event{Kind: fsm.Replayed, Result: result, Body: bytes.Clone(o.Body)})
	return nil
}

// closeStep records what the call has learned of its step.
func (c *Call) closeStep(succeeded bool) {
	s, o := c.turn, c.machine.Outcome()
	defer s.close(succeeded)
	if !c.machine.Untouched() {
		s.parent.Steps.NoteTaken()
	}
	switch r := o.Result; {
	case s.earlier != nil && s.earlier.Outcome != nil:
	case r == nil && c.machine.Untouched():
		s.release()
	case r == nil, s.chunkSize > c.caller.rt.Limits.Body:
	case r.Fault == nil:
		s.finish(&dedup.Outcome{Chunks: s.chunks, Body: slices.Concat(c.reader.joined, o.Body), Meta: maps.Clone(r.Meta)})
	case r.Fault.Code == protocol.Interrupted: // An operator may yet resolve it.
	case r.Fault.Code == protocol.Gone: // That is only this caller's loss.
	default:
		fault := *r.Fault
		fault.Ran = o.Ran
		s.finish(&dedup.Outcome{Fault: &fault, Chunks: s.chunks, Meta: maps.Clone(r.Meta)})
	}
}

// NewSend returns a call that is to be prepared and stored, and not pursued.
func (cr *Caller) NewSend(ctx context.Context, peer, op string, body []byte, opts []Option) *Call {
	return cr.NewCall(&Description{
		Peer: peer, Request: protocol.Request{Op: op, Kind: protocol.KindSend}, Body: body, parent: core.ParentOf(ctx),
	}, opts...)
}

// StoreStep calls store for a send that is a step, unless an earlier run left the step in
// some replica's outbox. An error that matches unsure means that it may have been stored.
func (c *Call) StoreStep(ctx context.Context, store func() error, unsure error) (err error) {
	s, fault := c.openStep(ctx, "send "+c.Request.Op)
	if fault != nil {
		return fault
	}
	defer func() { s.close(err == nil) }()
	if s.earlier != nil && s.earlier.Outcome != nil {
		return nil
	}
	if fault := s.begin(ctx, c.To.ID, protocol.ID{}, false); fault != nil {
		return fault
	}
	if s.foreign || s.earlier != nil && s.earlier.Peer != c.To.ID {
		return errStepUnknown
	}
	switch err = store(); {
	case err == nil:
		s.finish(new(dedup.Outcome))
	case errors.Is(err, unsure):
		s.parent.Steps.NoteTaken()
	default:
		s.release()
	}
	return err
}
