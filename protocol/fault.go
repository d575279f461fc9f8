package protocol

import (
	"errors"
	"fmt"
	"slices"
)

// Code says why a request failed. The set is closed: a new code needs a feature.
// A Code is an error, so that it can be the target of errors.Is.
type Code string

// What a run can end in. The ledger records these.
const (
	Failed      Code = "failed"      // the handler returned an error
	Panicked    Code = "panic"       // the handler crashed
	Cancelled   Code = "cancelled"   // the caller said stop
	Deadline    Code = "deadline"    // time ran out; a refusal if the handler had not started
	Interrupted Code = "interrupted" // the receiver stopped mid-run
	Gone        Code = "gone"        // the run ended, but its reply is no longer kept
	BadRequest  Code = "bad_request" // the request makes no sense; a refusal if the handler had not started
	TooLarge    Code = "too_large"   // a body is over its limit; a refusal if it was the request's
)

// Refusals. Nothing is recorded, so the same ID may come again.
const (
	Busy          Code = "busy"              // no capacity now
	Draining      Code = "draining"          // the receiver is shutting down
	Stale         Code = "stale"             // the stamp is older than the grace
	NotFound      Code = "not_found"         // an ATTACH or CANCEL found nothing to follow
	Denied        Code = "denied"            // the caller has no grant
	UnknownOp     Code = "unknown_operation" // no such operation
	Conflict      Code = "conflict"          // the ID belongs to another operation or body
	LedgerChanged Code = "ledger_changed"    // the ledger that was addressed is lost
	HopLimit      Code = "hop_limit"         // the chain is too long
	Deadlock      Code = "deadlock"          // only its own ancestors could make room for it
)

// What a caller concludes by itself. Of these only Violation travels, in GOAWAY.
const (
	Unreachable  Code = "unreachable"   // no link, or no answer
	WrongPeer    Code = "wrong_peer"    // the address holds another identity
	Violation    Code = "protocol"      // a peer broke the wire format
	CircuitOpen  Code = "circuit_open"  // a breaker refused the call
	InvalidReply Code = "invalid_reply" // the reply failed the caller's check
	Closed       Code = "closed"        // the caller's own node is not running
)

// Codes lists the whole set.
func Codes() []Code {
	return []Code{
		Failed, Panicked, Cancelled, Deadline, Interrupted, Gone, BadRequest, TooLarge,
		Busy, Draining, Stale, NotFound, Denied, UnknownOp, Conflict, LedgerChanged, HopLimit, Deadlock,
		Unreachable, WrongPeer, Violation, CircuitOpen, InvalidReply, Closed,
	}
}

func (c Code) Error() string { return string(c) }

// Retryable reports whether the same request may fare better if sent again.
func (c Code) Retryable() bool {
	return c == Busy || c == Draining || c == Stale || c == NotFound
}

func (c Code) check() error {
	if !slices.Contains(Codes(), c) {
		return fmt.Errorf("unknown error code %q", string(c))
	}
	return nil
}

// Ran says whether a request's handler started.
type Ran string

// RanYes means that the handler started, not that it finished. RanNo needs proof.
const (
	RanNo      Ran = "no"
	RanYes     Ran = "yes"
	RanUnknown Ran = "unknown"
)

// Fault is the error in a RESULT.
type Fault struct {
	Code       Code    `cbor:"1,keyasint"`
	Ran        Ran     `cbor:"2,keyasint"`
	Message    string  `cbor:"3,keyasint,omitempty"`
	RetryAfter Millis  `cbor:"4,keyasint,omitempty"`
	Origin     *Origin `cbor:"5,keyasint,omitempty"`
	// Deliberate marks a failure that is the operation's own answer, and so says
	// nothing against its health.
	Deliberate bool `cbor:"6,keyasint,omitempty"`
}

// Origin is the downstream failure that a handler passed on. Peer and Op are
// told only to a caller that may inspect the receiver.
type Origin struct {
	Code Code   `cbor:"1,keyasint"           json:"code"`
	Peer string `cbor:"2,keyasint,omitempty" json:"peer,omitempty"`
	Op   string `cbor:"3,keyasint,omitempty" json:"op,omitempty"`
}

// Faultf builds a Fault whose message fits the wire.
func Faultf(code Code, ran Ran, format string, args ...any) *Fault {
	return &Fault{Code: code, Ran: ran, Message: Clip(fmt.Sprintf(format, args...))}
}

func (f *Fault) Error() string { return string(f.Code) + ": " + f.Message }

// Refusal reports whether f turns one attempt away, and so records nothing,
// rather than ending the request.
func (f *Fault) Refusal() bool {
	return f.Ran != RanYes && f.Code != Cancelled && f.Code != Interrupted
}

// Unwrap lets errors.Is match the code.
func (f *Fault) Unwrap() error { return f.Code }

func (f *Fault) check() error {
	if f.Ran != RanNo && f.Ran != RanYes && f.Ran != RanUnknown {
		return fmt.Errorf("ran is %q, not no, yes or unknown", f.Ran)
	}
	if f.Origin != nil {
		return errors.Join(f.Code.check(), f.Origin.Code.check())
	}
	return f.Code.check()
}
