package receiver

import (
	"errors"
	"time"

	"github.com/wilco-p2p/wilco/dedup"
	"github.com/wilco-p2p/wilco/protocol"
)

// The answers that are always the same.
var (
	// errAskAgain answers for a record that changed hands while a message was being answered.
	errAskAgain = protocol.Faultf(protocol.Busy, protocol.RanUnknown, "another replica has this request; ask again")
	// errSendAgain answers for a run that was cut short and may start again.
	errSendAgain = protocol.Faultf(protocol.NotFound, protocol.RanUnknown, "this request was cut short; it runs again if it is sent again")
	// errLedgerChanged answers for a request whose record may have been lost.
	errLedgerChanged = protocol.Faultf(protocol.LedgerChanged, protocol.RanUnknown,
		"this node does not have the ledger to which the request was first sent")
	// errCutOff ends a run that lost its claim or its transaction, as a crash would.
	errCutOff = protocol.Faultf(protocol.Interrupted, protocol.RanUnknown, "the peer was cut off from its ledger before the handler had finished")
	// errOtherRun answers a follower whose chunks came from an earlier run.
	errOtherRun = protocol.Faultf(protocol.Interrupted, protocol.RanYes, "the run that was streaming this reply is lost")

	errOtherBody = protocol.Faultf(protocol.Conflict, protocol.RanNo, "this key or ID was already used with another operation or body")
	// errOtherMeta does not say that nothing ran. The same work may well have been
	// done, under a token that has since been renewed.
	errOtherMeta = protocol.Faultf(protocol.Conflict, protocol.RanUnknown,
		"this key was already used with the same body and other metadata or credentials; that request may have run, and its result is not shown")
)

// withRan returns a copy of f, which may be shared, with another ran.
func withRan(f *protocol.Fault, ran protocol.Ran) *protocol.Fault {
	changed := *f
	changed.Ran = ran
	return &changed
}

// ledgerFault is the refusal of a request for which the ledger failed with err.
func (rc *Receiver) ledgerFault(err error, ran protocol.Ran) *protocol.Fault {
	why, retryAfter := "the peer's ledger is not available", 500*time.Millisecond
	switch full, overQuota := errors.AsType[*dedup.FullError](err); {
	case overQuota:
		why, retryAfter = full.Error(), max(retryAfter, full.RetryAfter)
	case errors.Is(err, dedup.ErrFull):
		why = "the peer's ledger is full, because its disk is"
	default:
		rc.rt.Log.Error("the ledger failed", "error", err)
	}
	f := protocol.Faultf(protocol.Busy, ran, "%s", why)
	f.RetryAfter = protocol.ToMillis(retryAfter)
	return f
}
