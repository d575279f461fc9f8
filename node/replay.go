package node

import (
	"github.com/wilco-p2p/wilco/dedup"
	"github.com/wilco-p2p/wilco/protocol"
)

var (
	// errAskAgain answers for a record that changed hands during the question.
	errAskAgain = protocol.Faultf(ErrBusy, RanUnknown, "another replica has this request; ask again")
	// errSendAgain answers for a run that was cut short and may start again.
	errSendAgain = protocol.Faultf(ErrNotFound, RanUnknown, "this request was cut short; it runs again if it is sent again")
	// errLedgerChanged answers for a request whose record may have been lost.
	errLedgerChanged = protocol.Faultf(ErrLedgerChanged, RanUnknown, "this node does not have the ledger to which the request was first sent")

	errOtherBody = protocol.Faultf(ErrConflict, RanNo, "this key or ID was already used with another operation or body")
	// errOtherMeta does not say "no": the same work may well have been done, under a token that has since been renewed.
	errOtherMeta = protocol.Faultf(ErrConflict, RanUnknown,
		"this key was already used with the same body and other metadata or credentials; that request may have run, and its result is not shown")
)

// consult answers from the ledger a question that may start nothing, and for which
// this process has no run.
func (q *question) consult(turn *run) {
	n := q.session.node
	record, err := n.ledger.Lookup(n.rt.Life, turn.key)
	if err == nil && q.cancel != nil && q.withhold(record) == nil {
		cancel := *q.cancel
		if !q.addressed() {
			cancel.Remaining = 0 // a tombstone would say that it never ran
		}
		record, err = n.ledger.Cancel(n.rt.Life, turn.key, &cancel)
	}
	turn.vacate()
	if err != nil {
		q.post(n.ledgerFault(err, RanUnknown))
		return
	}
	q.replay(record)
}

// withhold is the reason, if any, why the question may neither read nor change a
// record, which may be nil.
func (q *question) withhold(record *dedup.Record) *protocol.Fault {
	switch {
	case (record == nil || record.Rerunnable()) && !q.addressed():
		return errLedgerChanged
	case record == nil:
		return nil
	}
	return q.mismatch(record.Op, record.Fingerprint, record.MetaFingerprint)
}

// mismatch is the reason, if any, why the question may not share the run or the
// record of a request with this operation and these fingerprints.
func (q *question) mismatch(op string, body, meta protocol.Fingerprint) *protocol.Fault {
	if f := q.conflictWith(body, meta); f != nil {
		return f
	}
	if op != "" && !q.mayCall(op) {
		return q.denial(q.unlooked())
	}
	return nil
}

// expect takes the fingerprints that an ATTACH or a CANCEL may give.
func (q *question) expect(c *protocol.Content) {
	if c != nil {
		copy(q.fingerprint[:], c.Body)
		copy(q.metaFingerprint[:], c.Meta)
	}
}

// conflictWith compares the question's fingerprints with another request's (spec R4).
func (q *question) conflictWith(body, meta protocol.Fingerprint) *protocol.Fault {
	switch {
	case body.Conflicts(q.fingerprint) && q.request != nil && q.addressed():
		return errOtherBody
	case body.Conflicts(q.fingerprint):
		return unsure(errOtherBody)
	case meta.Conflicts(q.metaFingerprint):
		return errOtherMeta
	}
	return nil
}

// unsure is f without its claim that nothing ran.
func unsure(f *protocol.Fault) *protocol.Fault {
	if f == nil || f.Ran != RanNo {
		return f
	}
	doubted := *f
	doubted.Ran = RanUnknown
	return &doubted
}

// replay answers from a record, which may be nil.
func (q *question) replay(record *dedup.Record) {
	switch refusal := q.withhold(record); {
	case refusal != nil:
		q.reject(refusal)
	case record == nil:
		q.post(protocol.Faultf(ErrNotFound, RanNo, "the peer has no record of this request: it never arrived, or has been forgotten"))
	case record.Rerunnable():
		q.post(errSendAgain)
	case record.State == dedup.Running:
		q.awaitReplica()
	case !q.hold(int(record.Size())):
		q.replayLater(int(record.Size()))
	default:
		q.duplicate()
		q.finish(q.answerFrom(record), true)
	}
}

// answerFrom is the answer of a record that is not running. A tombstone made since
// the ledger was renewed knows nothing of what ran before.
func (q *question) answerFrom(record *dedup.Record) *dedup.Outcome {
	o := record.Answer()
	if o.Fault != nil && o.Fault.Ran == RanNo && !q.addressed() {
		return &dedup.Outcome{Fault: unsure(o.Fault)}
	}
	return o
}

// awaitReplica follows a run in another process that shares the ledger, for as
// long as this link and node are there to deliver its result.
func (q *question) awaitReplica() {
	n := q.session.node
	q.accepted(false)
	ctx, stop := q.whileServed()
	defer stop()
	record, err := n.ledger.Wait(ctx, q.session.key(q.id))
	// A CANCEL must come again if the run may restart, because nothing has recorded it.
	unsettled := record == nil || q.cancel != nil && record.Rerunnable()
	if err != nil || unsettled && q.addressed() {
		q.post(errAskAgain)
		return
	}
	q.replay(record)
}
