package node

import (
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/wilco-p2p/wilco/internal/safe"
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

// Error is every failure of a call.
type Error struct {
	Code Code
	Ran  Ran
	// Message may be a peer's text. The Error method escapes it.
	Message string

	// Peer is as the caller named it.
	Peer string
	Op   string
	ID   ID
	// Attempts is how many times the request was sent.
	Attempts int
	// RetryAfter is how long a busy peer asked to be left alone.
	RetryAfter time.Duration
	// Origin is set if the failure began further down the chain.
	Origin *Origin
	// Partial is what Call had received of a streamed reply, or all of an invalid one.
	Partial []byte
}

func (e *Error) Error() string {
	var b strings.Builder
	if e.Op != "" {
		fmt.Fprintf(&b, "%s on ", e.Op)
	}
	if e.Peer != "" {
		fmt.Fprintf(&b, "%s: ", e.Peer)
	}
	b.WriteString(string(e.Code))
	if e.Message != "" {
		fmt.Fprintf(&b, ": %s", e.Message)
	}
	if !e.ID.IsZero() {
		fmt.Fprintf(&b, " (request %v, ran: %s)", e.ID, e.Ran)
	}
	return safe.Text(b.String())
}

// Is matches the error's code, the context package's two errors, and ErrDirHeld.
func (e *Error) Is(target error) bool {
	return target == error(e.Code) ||
		target == ErrDirHeld && e.Code == ErrClosed && strings.HasSuffix(e.Message, target.Error()) ||
		target == context.Canceled && e.Code == ErrCancelled ||
		target == context.DeadlineExceeded && e.Code == ErrDeadline
}

// The causes with which a node ends contexts.
var (
	errShutdown = &Error{Code: ErrDraining, Message: "the node is shutting down"}
	errClosed   = &Error{Code: ErrClosed, Message: "this node is closed"}
	errReturned = &Error{Code: ErrCancelled, Message: "the handler that made the call has returned"}
	// errRunsAgain is errReturned for a handler whose request may start afresh.
	errRunsAgain   = &Error{Code: ErrCancelled, Message: "the handler that made the call has stopped"}
	errCancelAsked = &Error{Code: ErrCancelled, Message: reasonAsked}
)

// cancelled is the cause of a handler's context that was cancelled for reason.
func cancelled(reason string) *Error { return &Error{Code: ErrCancelled, Message: reason} }
