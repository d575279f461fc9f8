package node

import (
	"github.com/wilco-p2p/wilco/node/internal/core"
	"github.com/wilco-p2p/wilco/protocol"
)

type (
	// ID names a request.
	ID = protocol.ID
	// Code says why a call failed. The Err constants are the whole set.
	Code = protocol.Code
	// Ran says whether the handler started.
	Ran = protocol.Ran
	// Origin is the downstream failure that a peer's handler passed on.
	Origin = protocol.Origin
)

// The values of Ran. Only after RanNo is it safe to do the work some other way.
const (
	RanNo      = protocol.RanNo      // proven: it did not start, and will not
	RanYes     = protocol.RanYes     // it started, and may or may not have finished
	RanUnknown = protocol.RanUnknown // it may have started
)

// The codes, for errors.Is.
const (
	ErrFailed        = protocol.Failed        // the handler returned an error
	ErrPanic         = protocol.Panicked      // the handler crashed
	ErrCancelled     = protocol.Cancelled     // also matches context.Canceled
	ErrDeadline      = protocol.Deadline      // also matches context.DeadlineExceeded
	ErrInterrupted   = protocol.Interrupted   // the peer stopped mid-run
	ErrGone          = protocol.Gone          // it ran, but the reply is no longer kept
	ErrBadRequest    = protocol.BadRequest    // the request makes no sense
	ErrTooLarge      = protocol.TooLarge      // the request or reply is over the limit
	ErrBusy          = protocol.Busy          // no capacity
	ErrDraining      = protocol.Draining      // the peer is shutting down
	ErrStale         = protocol.Stale         // every attempt was too long on its way
	ErrNotFound      = protocol.NotFound      // the peer has no record of the ID
	ErrDenied        = protocol.Denied        // the peer has not allowed this node
	ErrUnknownOp     = protocol.UnknownOp     // the peer has no such operation
	ErrConflict      = protocol.Conflict      // the key was used with another body or other metadata
	ErrLedgerChanged = protocol.LedgerChanged // the peer lost its ledger mid-call
	ErrHopLimit      = protocol.HopLimit      // the chain of calls is too long
	ErrDeadlock      = protocol.Deadlock      // it could only wait for its own ancestors
	ErrUnreachable   = protocol.Unreachable   // no link, or no answer
	ErrWrongPeer     = protocol.WrongPeer     // the address holds another identity
	ErrProtocol      = protocol.Violation     // one side broke the wire format
	ErrCircuitOpen   = protocol.CircuitOpen   // a breaker refused the call
	ErrInvalidReply  = protocol.InvalidReply  // the reply failed its check
	ErrClosed        = protocol.Closed        // this node is not running
)

// Error is every failure of a call. errors.Is matches its Code, and Unwrap gives
// the error in this process that caused it, if there was one. Its fields are:
//
//	Code       Code
//	Ran        Ran
//	Message    string        // may be a peer's text, which the Error method escapes
//	Peer, Op   string        // Peer is as the caller named it
//	ID         ID
//	Attempts   int           // how many times the request was sent
//	RetryAfter time.Duration // how long a busy peer asked to be left alone
//	Origin     *Origin       // set if the failure began further down the chain
//	Partial    []byte        // what Call had of a streamed reply, or all of an invalid one
type Error = core.Error
