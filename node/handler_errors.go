package node

import (
	"errors"
	"time"

	"github.com/wilco-p2p/wilco/node/internal/core"
)

// TryLater is the error of a handler that did nothing. The caller sends the
// request again, no sooner than after, and the handler starts afresh. Once a
// chunk was sent it is an ordinary error.
func TryLater(after time.Duration) error {
	return &core.HandlerError{Err: errors.New("the handler did nothing, and asks to be tried later"), Code: ErrBusy, RetryAfter: after}
}

// Overloaded is the error of a handler that failed for lack of capacity, perhaps
// after doing part of its work. An idempotent or transactional operation is sent
// again, no sooner than after and within the caller's retry budget. For any other,
// or once a chunk was sent, it is a Deliberate failure.
func Overloaded(err error, after time.Duration) error {
	return &core.HandlerError{Err: err, Code: ErrFailed, RetryAfter: after, Deliberate: true, Overloaded: true}
}

// BadRequest marks a handler's error as the caller's mistake, which counts
// against no breaker.
func BadRequest(err error) error { return &core.HandlerError{Err: err, Code: ErrBadRequest} }

// Deliberate marks a handler's error as the operation's own answer, as a
// command's exit status is. It is ErrFailed, and is kept for the key like any
// other failure, but it counts against no breaker.
func Deliberate(err error) error {
	return &core.HandlerError{Err: err, Code: ErrFailed, Deliberate: true}
}

// Crashed is the error of a handler whose work is done by a process that has died. The
// run ends as if this node had crashed: an idempotent or transactional operation
// starts again, up to three times in all for one call, and any other is left
// interrupted. Once a chunk was sent the call fails with ErrInterrupted, and only
// a new call with the same key starts the operation again.
func Crashed(err error) error {
	return &core.HandlerError{Err: err, Code: ErrInterrupted, Crashed: true}
}

// Unsure is the error of a handler that cannot tell whether the work happened.
// The call fails with ErrInterrupted, and the request is left interrupted until
// it is resolved.
func Unsure(err error) error { return &core.HandlerError{Err: err, Code: ErrInterrupted} }
