package outbox

import (
	"time"

	"github.com/wilco-p2p/wilco/internal/kv"
	"github.com/wilco-p2p/wilco/protocol"
)

// beginGeneration makes every entry an inherited one, in a single write. Each is
// changed as it is next read.
func beginGeneration(db *kv.DB) error {
	t, err := readTotals(db)
	if err != nil {
		return err
	}
	t.Generation++
	return db.Commit((&group{totals: t}).write)
}

// inherit forgets what a copy of the outbox cannot know. Since the copy was made,
// the original may have retried the send, delivered it, and told the peer to
// forget it. So an attempt is open, and the lack of a record proves nothing.
func (e *Entry) inherit() {
	if e.final() {
		return
	}
	e.Open, e.Provable = true, false
	// A key is never forgotten before the deadline. If its ledger is known, that
	// ledger's record is proof against a second run.
	e.AskOnly = e.AskOnly || e.Kind != protocol.KindKey || e.Ledger.IsZero()
	if e.Ran == protocol.RanNo {
		e.Ran = protocol.RanUnknown
	}
	if e.Fault != nil && e.Fault.Ran == protocol.RanNo {
		fault := *e.Fault
		fault.Ran = protocol.RanUnknown
		e.Fault, e.AskOnly = &fault, true
		e.Queue()
	}
}

// final reports whether nothing that the original could do would change the result.
func (e *Entry) final() bool {
	if e.Fault == nil || e.Queued() {
		return e.Succeeded()
	}
	ran := e.Fault.Ran == protocol.RanYes && e.Fault.Code != protocol.Interrupted
	tombstoned := e.Fault.Ran == protocol.RanNo && e.Open
	return ran || tombstoned
}

// Untraced reports whether the send was inherited and its peer has no record of
// it, so that only a person can find out whether it ran.
func (e *Entry) Untraced() bool {
	return e.AskOnly && !e.Queued() && e.Fault != nil && e.Fault.Code == protocol.NotFound && e.Fault.Ran != protocol.RanYes
}

// FailUntraced ends an inherited send whose peer has no record of it.
func (e *Entry) FailUntraced(now time.Time) {
	f := protocol.Faultf(protocol.NotFound, protocol.RanUnknown, "this outbox is a copy, or was restored, and the peer has no record of the send: "+
		"it either never arrived, or ran and was forgotten; check its effect, and then resolve it with retry to send it, or with dismiss")
	// An interrupted run that has no record was released, and may or may not have run again.
	if e.Ran == protocol.RanYes && (e.Fault == nil || e.Fault.Code != protocol.Interrupted) {
		f = protocol.Faultf(protocol.Gone, protocol.RanYes, "this outbox is a copy, or was restored; the send had started, and the peer has since forgotten it")
	}
	e.Fail(now, *f)
	e.Rest(now)
}
