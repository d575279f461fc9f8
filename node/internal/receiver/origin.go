package receiver

import (
	"errors"
	"slices"
	"strings"

	"github.com/wilco-p2p/wilco/node/internal/core"
	"github.com/wilco-p2p/wilco/protocol"
)

// NoteFailure remembers the latest errors of the handler's calls, because the handler
// may quote one without wrapping it. It implements core.Parent.
func (r *Run) NoteFailure(err core.Error) {
	const most = 64
	err.Partial = nil
	r.mu.Lock()
	defer r.mu.Unlock()
	r.failures = append(r.failures[max(len(r.failures)+1-most, 0):], &err)
}

// setOrigin says in f where the handler's failure, err, began. Only a caller that may
// inspect this node is told whom it calls. The handler's own words are for any
// caller (spec R21).
func (r *Run) setOrigin(f *protocol.Fault, err error) {
	if downstream := r.downstreamFailure(f, err); downstream != nil {
		f.Origin = new(originOf(downstream))
	}
	if r.msg.from.session.mayCall(core.OpInspect) {
		return
	}
	if f.Origin != nil {
		f.Origin.Peer, f.Origin.Op = "", ""
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	f.Message = hideDownstream(f.Message, errors.Join(append(r.failures, err)...))
}

// downstreamFailure is the failed call, if any, that err wraps or quotes. A command
// or a service can do neither, so its failure is put down to the latest of its calls
// that failed without being cancelled.
func (r *Run) downstreamFailure(f *protocol.Fault, err error) *core.Error {
	if downstream, ok := errors.AsType[*core.Error](err); ok {
		return downstream
	}
	opaque := r.handedOff.Load() && f.Code != protocol.Interrupted && f.Code != protocol.Panicked
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, failure := range slices.Backward(r.failures) {
		e, _ := errors.AsType[*core.Error](failure)
		if opaque && e.Code != protocol.Cancelled || strings.Contains(f.Message, e.Error()) {
			return e
		}
	}
	return nil
}

func originOf(e *core.Error) protocol.Origin {
	switch {
	case e.Origin == nil:
		return protocol.Origin{Code: e.Code, Peer: e.Peer, Op: e.Op}
	case e.Origin.Peer == "":
		return protocol.Origin{Code: e.Origin.Code, Peer: e.Peer, Op: e.Op}
	}
	return *e.Origin
}

// hideDownstream finds in message the text of each call's error that err wraps, and
// replaces it with one that names no peer or operation.
func hideDownstream(message string, err error) string {
	switch e := err.(type) { //nolint:errorlint // This function walks the tree of errors itself.
	case *core.Error:
		told := "a downstream call failed: " + string(originOf(e).Code)
		if e.Origin == nil && e.Ran == protocol.RanYes && (e.Code == protocol.Failed || e.Code == protocol.BadRequest) {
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
