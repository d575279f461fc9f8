package node

import (
	"cmp"
	"context"
	"errors"
	"strings"

	"github.com/wilco-p2p/wilco/dedup"
	"github.com/wilco-p2p/wilco/protocol"
)

// errPanic stands for the error of a handler that never returned.
var errPanic = errors.New("the handler crashed; the peer's log has the details")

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
	switch limit := r.node.cfg.Limits.Body; {
	case err != nil:
		o.Fault = r.faultOf(err, stopped, o.First > 0 || len(o.Chunks) > 0)
	case len(reply) > limit:
		o.Fault = protocol.Faultf(ErrTooLarge, RanYes, "the reply has %d bytes, and the limit is %d; stream it", len(reply), limit)
	default:
		o.Body = reply
	}
	return o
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
	case errors.Is(stopped, errShutdown):
		return protocol.Faultf(ErrInterrupted, RanUnknown, "the peer shut down before the handler had finished")
	case errors.Is(stopped, context.DeadlineExceeded):
		return protocol.Faultf(ErrDeadline, RanYes, "the deadline passed while the handler was running")
	case stopped != nil:
		return protocol.Faultf(ErrCancelled, RanYes, "%s", reasonOf(stopped))
	case chosen && v.code != ErrBusy:
		code = v.code
	}
	f := &protocol.Fault{Code: code, Ran: RanYes, Message: err.Error()}
	if code == ErrInterrupted {
		f.Ran = RanUnknown
	}
	if downstream, ok := errors.AsType[*Error](err); ok {
		r.passOn(f, downstream)
	}
	f.Message = protocol.Clip(f.Message)
	return f
}

// passOn names where a failure began. Whom this node calls is told only to a
// caller that may inspect it; a handler's own words are for anyone (spec R21).
func (r *run) passOn(f *protocol.Fault, downstream *Error) {
	origin := Origin{Code: downstream.Code, Peer: downstream.Peer, Op: downstream.Op}
	if downstream.Origin != nil {
		if origin.Code = downstream.Origin.Code; downstream.Origin.Peer != "" {
			origin = *downstream.Origin
		}
	}
	if !r.mayCall(OpInspect) {
		origin.Peer, origin.Op = "", ""
		told := "a downstream call failed: " + string(origin.Code)
		if downstream.Origin == nil && downstream.Ran == RanYes && (downstream.Code == ErrFailed || downstream.Code == ErrBadRequest) {
			told += ": " + downstream.Message
		}
		f.Message = strings.ReplaceAll(f.Message, downstream.Error(), told)
	}
	f.Origin = &origin
}
