package receiver

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"strconv"

	"github.com/wilco-p2p/wilco/dedup"
	"github.com/wilco-p2p/wilco/node/internal/core"
	"github.com/wilco-p2p/wilco/protocol"
)

// errPanic stands for the error of a handler that never returned.
var errPanic = errors.New("the handler crashed; the peer's log has the details")

// handlerErrorOf is the HandlerError that err wraps, or else the zero one.
func handlerErrorOf(err error) core.HandlerError {
	if e, ok := errors.AsType[*core.HandlerError](err); ok {
		return *e
	}
	return core.HandlerError{}
}

// setOutcome turns what the handler returned into the run's outcome. stopped is why
// the handler had been told to stop, if it had.
func (r *Run) setOutcome(reply []byte, err, stopped error) *dedup.Outcome {
	o := &r.outcome
	r.mu.Lock()
	o.Meta = r.meta
	if out := r.out; out != nil {
		out.sealed = true
		o.Run, o.First, o.Chunks = out.run, out.first, out.chunks
		err = cmp.Or(err, out.err) // A reply with a piece missing is no success.
	}
	r.mu.Unlock()
	if r.op.Transactional && (errors.Is(stopped, context.DeadlineExceeded) || errors.Is(stopped, protocol.Cancelled)) {
		err = cmp.Or(err, stopped) // Its caller has given up, so its writes are rolled back.
	}
	switch limit := r.rc.rt.Limits.Body; {
	case err != nil:
		o.Fault = r.faultOf(err, stopped, streamed(o))
	case len(reply) > limit:
		o.Fault = protocol.Faultf(protocol.TooLarge, protocol.RanYes, "the reply has %d bytes, and the limit is %d; stream it", len(reply), limit)
	default:
		o.Body = reply
	}
	return o
}

func streamed(o *dedup.Outcome) bool { return o.First > 0 || len(o.Chunks) > 0 }

// faultOf is the fault of a handler that failed with err.
func (r *Run) faultOf(err, stopped error, streamed bool) *protocol.Fault {
	code, chosen := protocol.Failed, handlerErrorOf(err)
	switch {
	case errors.Is(err, errPanic):
		code = protocol.Panicked
	case chosen.Code == protocol.Busy && !streamed:
		f := protocol.Faultf(protocol.Busy, protocol.RanNo, "%v", err)
		f.RetryAfter = protocol.ToMillis(chosen.RetryAfter)
		return f
	case errors.Is(stopped, core.ErrShutdown):
		return protocol.Faultf(protocol.Interrupted, protocol.RanUnknown, "the peer shut down before the handler had finished")
	case errors.Is(stopped, dedup.ErrLost):
		return errCutOff
	case errors.Is(stopped, context.DeadlineExceeded):
		return protocol.Faultf(protocol.Deadline, protocol.RanYes, "the deadline passed while the handler was running")
	case stopped != nil:
		return protocol.Faultf(protocol.Cancelled, protocol.RanYes, "%s", core.ReasonOf(stopped))
	case chosen.Code != protocol.Busy:
		code = cmp.Or(chosen.Code, code)
	}
	f := &protocol.Fault{Code: code, Ran: protocol.RanYes, Message: err.Error(), Deliberate: chosen.Deliberate}
	if code == protocol.Interrupted {
		f.Ran = protocol.RanUnknown
	}
	if chosen.Overloaded && !streamed && r.op.rerunnable() {
		f = &protocol.Fault{Code: protocol.Busy, Ran: protocol.RanUnknown, Message: f.Message, RetryAfter: protocol.ToMillis(chosen.RetryAfter)}
	}
	r.setOrigin(f, err)
	f.Message = protocol.Clip(f.Message)
	return f
}

// SetReplyMeta adds metadata to the result, unless that would make it too long.
func (r *Run) SetReplyMeta(key, value string) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.addMeta(protocol.Meta{key: value})
}

// MarkDegraded adds d to the run's result. It names no peer, because not every caller
// may know whom this node calls. It implements core.Parent.
func (r *Run) MarkDegraded(d core.Degraded) {
	r.mu.Lock()
	defer r.mu.Unlock()
	d = core.Combine(core.DegradedOf(r.meta), d)
	marks := protocol.Meta{
		protocol.MetaDegraded:        string(d.Kind),
		protocol.MetaDegradedCause:   string(d.Cause),
		protocol.MetaDegradedAge:     strconv.FormatInt(d.Age.Milliseconds(), 10),
		protocol.MetaDegradedMissing: d.Missing,
	}
	maps.DeleteFunc(marks, func(_, value string) bool { return value == "" || value == "0" })
	if r.addMeta(marks) != nil {
		r.meta = marks // The mark matters more than the handler's own metadata.
	}
}

// addMeta replaces r.meta with a copy, because an outcome may share the map. It needs r.mu.
func (r *Run) addMeta(more protocol.Meta) error {
	meta := protocol.Meta{}
	maps.Copy(meta, r.meta)
	maps.Copy(meta, more)
	if err := meta.Check(); err != nil {
		return err
	}
	r.meta = meta
	return nil
}
