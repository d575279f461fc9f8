package core

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/wilco-p2p/wilco/internal/safe"
	"github.com/wilco-p2p/wilco/protocol"
)

// Error is every failure of a call.
type Error struct {
	Code protocol.Code
	Ran  protocol.Ran
	// Message may be a peer's text. The Error method escapes it.
	Message string

	// Peer is as the caller named it.
	Peer string
	Op   string
	ID   protocol.ID
	// Attempts is how many times the request was sent.
	Attempts int
	// RetryAfter is how long a busy peer asked to be left alone.
	RetryAfter time.Duration
	// Origin is set if the failure began further down the chain.
	Origin *protocol.Origin
	// Partial is what Call had received of a streamed reply, or all of an invalid one.
	Partial []byte

	cause error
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

// Is matches the error's code, and the context package's two errors.
func (e *Error) Is(target error) bool {
	return target == error(e.Code) ||
		target == context.Canceled && e.Code == protocol.Cancelled ||
		target == context.DeadlineExceeded && e.Code == protocol.Deadline
}

// Unwrap is the error in this process that caused the failure, if there was one.
func (e *Error) Unwrap() error { return e.cause }

// Wrap makes cause what e unwraps to, and returns e. Another call's failure is left
// out, because errors.Is would then match two codes. So is a HandlerError, because a
// handler that returned e would then seem to say, for example, that it did nothing.
func Wrap(e *Error, cause error) *Error {
	_, coded := errors.AsType[protocol.Code](cause)
	_, ofCall := errors.AsType[*Error](cause)
	_, ofHandler := errors.AsType[*HandlerError](cause)
	if !coded && !ofCall && !ofHandler {
		e.cause = cause
	}
	return e
}

// HandlerError is an error by which a handler chooses how its request ends. The
// functions of package node that make one, such as TryLater, say what each means.
type HandlerError struct {
	Err        error
	Code       protocol.Code
	RetryAfter time.Duration

	Deliberate, Crashed, Overloaded bool
}

func (e *HandlerError) Error() string { return e.Err.Error() }

func (e *HandlerError) Unwrap() error { return e.Err }

// Mistake is err, if there is one, as the fault of whoever asked.
func Mistake(err error) error {
	if err == nil {
		return nil
	}
	return Wrap(&Error{Code: protocol.BadRequest, Ran: protocol.RanNo, Message: err.Error()}, err)
}

// The causes with which a node ends contexts.
var (
	ErrShutdown   = &Error{Code: protocol.Draining, Message: "the node is shutting down"}
	ErrNodeClosed = &Error{Code: protocol.Closed, Message: "this node is closed"}
	ErrReturned   = &Error{Code: protocol.Cancelled, Message: "the handler that made the call has returned"}
	// ErrRunsAgain is ErrReturned for a handler whose request may start afresh.
	ErrRunsAgain = &Error{Code: protocol.Cancelled, Message: "the handler that made the call has stopped"}
)

// Cancelled is the cause of a context that was cancelled for reason.
func Cancelled(reason string) *Error { return &Error{Code: protocol.Cancelled, Message: reason} }

// FaultOf names the failure of a link, or the end of ctx if that came first.
func FaultOf(ctx context.Context, err error) *protocol.Fault {
	if ctx.Err() != nil {
		return ContextFault(ctx)
	}
	if f, ok := err.(*protocol.Fault); ok { //nolint:errorlint // a wrapped one has more to say
		return f
	}
	for _, code := range []protocol.Code{protocol.WrongPeer, protocol.Violation, protocol.TooLarge, protocol.BadRequest} {
		if errors.Is(err, code) {
			return protocol.Faultf(code, protocol.RanNo, "%v", err)
		}
	}
	return protocol.Faultf(protocol.Unreachable, protocol.RanNo, "%v", err)
}

// ContextFault says why ctx ended.
func ContextFault(ctx context.Context) *protocol.Fault {
	if errors.Is(ctx.Err(), context.DeadlineExceeded) {
		return protocol.Faultf(protocol.Deadline, protocol.RanNo, "time ran out")
	}
	return protocol.Faultf(protocol.Cancelled, protocol.RanNo, "%s", ReasonOf(context.Cause(ctx)))
}

// ReasonOf is the text that a cancel carries, unchanged, down a chain. The cause
// may be the failure of a call to another peer, which is not this one's to know.
func ReasonOf(cause error) string {
	if e, ok := errors.AsType[*Error](cause); ok {
		if e.Peer != "" {
			return "another call failed: " + string(e.Code)
		}
		return e.Message
	}
	if f, ok := errors.AsType[*protocol.Fault](cause); ok {
		return f.Message
	}
	if errors.Is(cause, context.Canceled) {
		return "the caller cancelled"
	}
	return cause.Error()
}
