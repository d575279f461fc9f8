package node

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/wilco-p2p/wilco/dedup"
	"github.com/wilco-p2p/wilco/node/internal/core"
	"github.com/wilco-p2p/wilco/protocol"
)

// errPanic stands for the error of a handler that never returned.
var errPanic = errors.New("the handler crashed; the peer's log has the details")

// errCutOff ends a run that lost its claim or its transaction, as a crash would.
var errCutOff = protocol.Faultf(ErrInterrupted, RanUnknown, "the peer was cut off from its ledger before the handler had finished")

// outcomeOf is what a handler's return means. stopped is why it had been told
// to stop, if it had.
func (r *run) outcomeOf(reply []byte, err, stopped error) *dedup.Outcome {
	o := new(dedup.Outcome)
	r.mu.Lock()
	o.Meta = r.meta
	if out := r.out; out != nil {
		out.sealed = true
		o.Run, o.First, o.Chunks = out.run, out.first, out.chunks
		err = cmp.Or(err, out.cut) // a reply with a piece missing is no success
	}
	r.mu.Unlock()
	if r.op.transactional && (errors.Is(stopped, context.DeadlineExceeded) || errors.Is(stopped, ErrCancelled)) {
		err = cmp.Or(err, stopped) // its caller has given up, so its writes are rolled back
	}
	switch limit := r.node.cfg.Limits.Body; {
	case err != nil:
		o.Fault = r.faultOf(err, stopped, streamed(o))
	case len(reply) > limit:
		o.Fault = protocol.Faultf(ErrTooLarge, RanYes, "the reply has %d bytes, and the limit is %d; stream it", len(reply), limit)
	default:
		o.Body = reply
	}
	return o
}

func streamed(o *dedup.Outcome) bool { return o.First > 0 || len(o.Chunks) > 0 }

// maxCrashStarts bounds how often one call starts a process that keeps dying.
const maxCrashStarts = 3

// restarts reports whether the caller should send again a request whose handler
// ended with err. The attempt number stands for the count of starts, because every
// replica sees it and a new call begins it afresh. It counts refused attempts too,
// so the first crash of a request is always forgiven.
func (r *run) restarts(err error, o *dedup.Outcome) bool {
	v, chosen := errors.AsType[*verdict](err)
	return chosen && v.crashed && o.Fault.Code == ErrInterrupted && !streamed(o) &&
		(!r.public.Again || r.request.Attempt < maxCrashStarts)
}

func (r *run) faultOf(err, stopped error, streamed bool) *protocol.Fault {
	code := ErrFailed
	v, chosen := errors.AsType[*verdict](err)
	switch {
	case errors.Is(err, errPanic):
		code = ErrPanic
	case chosen && v.code == ErrBusy && !streamed:
		f := protocol.Faultf(ErrBusy, RanNo, "%v", err)
		f.RetryAfter = protocol.ToMillis(v.retryAfter)
		return f
	case errors.Is(stopped, core.ErrShutdown):
		return protocol.Faultf(ErrInterrupted, RanUnknown, "the peer shut down before the handler had finished")
	case errors.Is(stopped, dedup.ErrLost):
		return errCutOff
	case errors.Is(stopped, context.DeadlineExceeded):
		return protocol.Faultf(ErrDeadline, RanYes, "the deadline passed while the handler was running")
	case stopped != nil:
		return protocol.Faultf(ErrCancelled, RanYes, "%s", core.ReasonOf(stopped))
	case chosen && v.code != ErrBusy:
		code = v.code
	}
	f := &protocol.Fault{Code: code, Ran: RanYes, Message: err.Error(), Deliberate: chosen && v.deliberate}
	if code == ErrInterrupted {
		f.Ran = RanUnknown
	}
	if chosen && v.overloaded && !streamed && r.op.rerunnable() {
		f = &protocol.Fault{Code: ErrBusy, Ran: RanUnknown, Message: f.Message, RetryAfter: protocol.ToMillis(v.retryAfter)}
	}
	r.passOn(f, err)
	f.Message = protocol.Clip(f.Message)
	return f
}

// passOn names where a failure began. Whom this node calls is told only to a
// caller that may inspect it; a handler's own words are for anyone (spec R21).
func (r *run) passOn(f *protocol.Fault, err error) {
	if downstream := r.failureBehind(f, err); downstream != nil {
		f.Origin = new(originOf(downstream))
	}
	if r.mayCall(OpInspect) {
		return
	}
	if f.Origin != nil {
		f.Origin.Peer, f.Origin.Op = "", ""
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	f.Message = hideDownstream(f.Message, errors.Join(append(r.failures, err)...))
}

// failureBehind is the failed call, if any, that the handler passed on as f: the
// one that err wraps or quotes. A command or a service can do neither, so its
// failure is put down to the latest of its calls that failed without being cancelled.
func (r *run) failureBehind(f *protocol.Fault, err error) *Error {
	if downstream, ok := errors.AsType[*Error](err); ok {
		return downstream
	}
	opaque := r.handedOff.Load() && f.Code != ErrInterrupted && f.Code != ErrPanic
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, failure := range slices.Backward(r.failures) {
		e, _ := errors.AsType[*Error](failure)
		if opaque && e.Code != ErrCancelled || strings.Contains(f.Message, e.Error()) {
			return e
		}
	}
	return nil
}

// NoteFailure remembers the latest errors of the handler's calls, which it may
// quote without wrapping them.
func (r *run) NoteFailure(err Error) {
	const most = 64
	err.Partial = nil
	r.mu.Lock()
	defer r.mu.Unlock()
	r.failures = append(r.failures[max(len(r.failures)+1-most, 0):], &err)
}

func originOf(e *Error) Origin {
	switch {
	case e.Origin == nil:
		return Origin{Code: e.Code, Peer: e.Peer, Op: e.Op}
	case e.Origin.Peer == "":
		return Origin{Code: e.Origin.Code, Peer: e.Peer, Op: e.Op}
	}
	return *e.Origin
}

// hideDownstream rewords, in message, every call's error that err wraps.
func hideDownstream(message string, err error) string {
	switch e := err.(type) { //nolint:errorlint // this is the walk
	case *Error:
		told := "a downstream call failed: " + string(originOf(e).Code)
		if e.Origin == nil && e.Ran == RanYes && (e.Code == ErrFailed || e.Code == ErrBadRequest) {
			told += ": " + e.Message
		}
		return strings.ReplaceAll(message, e.Error(), told)
	case interface{ Unwrap() error }:
		return hideDownstream(message, e.Unwrap())
	case interface{ Unwrap() []error }:
		for _, part := range e.Unwrap() {
			message = hideDownstream(message, part)
		}
	}
	return message
}
