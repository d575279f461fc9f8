package receiver

import (
	"context"
	"time"

	"github.com/wilco-p2p/wilco/dedup"
	"github.com/wilco-p2p/wilco/node/internal/core"
	"github.com/wilco-p2p/wilco/node/internal/policy"
	"github.com/wilco-p2p/wilco/protocol"
)

// answerFromLedger answers a message that may start nothing, and for which this
// process has no handler queued or running. Until the ledger has answered, turn
// stands in the run table, and keeps other messages about the record waiting.
func (m *message) answerFromLedger(turn *Run) {
	rc := m.receiver()
	record, err := rc.ledger.Lookup(rc.rt.Life, turn.key)
	if err == nil && m.cancel != nil && m.checkRecord(record) == nil {
		cancel := *m.cancel
		if !m.namesCurrentLedger() {
			cancel.Remaining = 0 // A tombstone would say that it never ran.
		}
		record, err = rc.ledger.Cancel(rc.rt.Life, turn.key, &cancel)
	}
	turn.end()
	if err != nil {
		m.from.sendFault(rc.ledgerFault(err, protocol.RanUnknown))
		return
	}
	m.replay(record)
}

// replay answers from a record, which may be nil.
func (m *message) replay(record *dedup.Record) {
	switch refusal := m.checkRecord(record); {
	case refusal != nil:
		m.reject(refusal)
	case record == nil:
		m.from.sendFault(protocol.Faultf(protocol.NotFound, protocol.RanNo,
			"the peer has no record of this request: it never arrived, or has been forgotten"))
	case record.Rerunnable():
		m.from.sendFault(errSendAgain)
	case record.State == dedup.Running:
		m.awaitReplica()
	case !m.tryCountRecord(int(record.Size())):
		m.replayWhenRoom(int(record.Size()))
	default:
		m.report(core.EventDuplicate, nil)
		m.from.sendOutcome(m.outcomeOf(record), true)
	}
}

// outcomeOf is the answer of a record that is not running. A tombstone that was made
// since the ledger was renewed knows nothing of what ran before.
func (m *message) outcomeOf(record *dedup.Record) *dedup.Outcome {
	o := record.Answer()
	if o.Fault != nil && o.Fault.Ran == protocol.RanNo && !m.namesCurrentLedger() {
		return &dedup.Outcome{Fault: withRan(o.Fault, protocol.RanUnknown)}
	}
	return o
}

// awaitReplica follows a run in another process that shares the ledger.
func (m *message) awaitReplica() {
	m.from.sendAccepted(false)
	ctx, stop := m.waitContext()
	defer stop()
	record, err := m.receiver().ledger.Wait(ctx, m.key())
	// A CANCEL must come again if the run may restart, because nothing has recorded it.
	noAnswer := record == nil || m.cancel != nil && record.Rerunnable()
	if err != nil || noAnswer && m.namesCurrentLedger() {
		m.from.sendFault(errAskAgain)
		return
	}
	m.replay(record)
}

// tryCountRecord counts a record of this size against the quota, and reports whether
// there was room. The message may keep a copy of it for as long as the link is slow.
func (m *message) tryCountRecord(size int) bool {
	if size <= policy.MessageCost {
		return true
	}
	h := m.replyHold()
	if lacking := size - h.Size(); lacking > 0 && !h.TryGrow(lacking) {
		return false
	}
	h.SetReply(size)
	return true
}

// replayWhenRoom waits for room for a record of this size, and then reads it again,
// so that no copy of it is in memory during the wait.
func (m *message) replayWhenRoom(size int) {
	h := m.replyHold()
	h.DropExpected()
	m.from.sendAccepted(false)
	ctx, stop := m.waitContext()
	defer stop()
	var record *dedup.Record
	err := h.Grow(ctx, size)
	if err == nil {
		record, err = m.receiver().ledger.Lookup(ctx, m.key())
	}
	if err != nil || record == nil || record.State == dedup.Running {
		m.from.sendFault(protocol.Faultf(protocol.Busy, protocol.RanUnknown,
			"the reply had to wait for room under peer_bytes, and cannot be sent now; ask again"))
		return
	}
	m.replay(record)
}

// waitContext ends when the message's link closes, its call expires, or the node drains.
func (m *message) waitContext() (context.Context, context.CancelFunc) {
	rt := m.receiver().rt
	ctx, stop := context.WithCancel(rt.Life)
	var expired <-chan time.Time
	if !m.from.expires.IsZero() {
		expired = time.After(time.Until(m.from.expires))
	}
	go func() {
		defer stop()
		select {
		case <-ctx.Done():
		case <-expired:
		case <-m.from.session.link.Done():
		case <-rt.Drained():
		}
	}()
	return ctx, stop
}
