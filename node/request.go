package node

import (
	"errors"
	"maps"
	"strconv"
	"time"

	"github.com/wilco-p2p/wilco/node/internal/core"
	"github.com/wilco-p2p/wilco/protocol"
)

// Request is what a handler is asked to do.
type Request struct {
	// ID is the same on every retry, and unique for its Caller. Two callers that
	// use one key have the same ID, so give an outside system GlobalID instead.
	ID ID
	// Caller is the authenticated peer ID.
	Caller string
	Op     string
	Body   []byte
	Meta   map[string]string
	// Hops is how many receivers, this one included, the chain of calls may still reach.
	Hops int
	// Again means that an earlier run of this idempotent or transactional request was cut short.
	Again bool

	run *run
}

// GlobalID is the same on every retry and every replica, and differs between
// callers. Pass it on as the idempotency key of an outside system.
func (r *Request) GlobalID() ID { return protocol.GlobalID(r.Caller, r.ID) }

// Send streams a copy of chunk to the caller, ahead of the handler's return
// value. It waits while the caller is behind, and fails once the request's
// context has ended.
func (r *Request) Send(chunk []byte) error { return r.run.write(chunk) }

// Write makes a Request an io.Writer. Unlike Send it takes any length, and
// does not keep boundaries.
func (r *Request) Write(p []byte) (int, error) {
	const piece = 256 << 10
	size := min(piece, r.run.node.cfg.Limits.Body)
	for sent := 0; sent < len(p); sent += size {
		if err := r.Send(p[sent:min(sent+size, len(p))]); err != nil {
			return sent, err
		}
	}
	return len(p), nil
}

// Draining is closed when the node begins to shut down. A handler that would
// otherwise run for ever should then finish.
func (r *Request) Draining() <-chan struct{} { return r.run.node.rt.Drained() }

// SetReplyMeta adds metadata to the result, up to 32 KiB in all.
func (r *Request) SetReplyMeta(key, value string) error {
	r.run.mu.Lock()
	defer r.run.mu.Unlock()
	meta := protocol.Meta{}
	maps.Copy(meta, r.run.meta)
	meta[key] = value
	if err := meta.Check(); err != nil {
		return err
	}
	r.run.meta = meta
	return nil
}

// verdict is an error by which a handler chooses its code.
type verdict struct {
	error
	code       Code
	retryAfter time.Duration
	deliberate bool
	crashed    bool
	overloaded bool
}

func (v *verdict) Unwrap() error { return v.error }

// TryLater is a handler's word that it did nothing. The caller sends the
// request again, no sooner than after, and the handler starts afresh. Once a
// chunk was sent it is an ordinary error.
func TryLater(after time.Duration) error {
	return &verdict{error: errors.New("the handler did nothing, and asks to be tried later"), code: ErrBusy, retryAfter: after}
}

// Overloaded is a handler's word that it failed for lack of capacity, perhaps
// after doing part of its work. An idempotent or transactional operation is sent
// again, no sooner than after and within the caller's retry budget. For any other,
// or once a chunk was sent, it is a Deliberate failure.
func Overloaded(err error, after time.Duration) error {
	return &verdict{error: err, code: ErrFailed, retryAfter: after, deliberate: true, overloaded: true}
}

// BadRequest marks a handler's error as the caller's mistake, which counts
// against no breaker.
func BadRequest(err error) error { return &verdict{error: err, code: ErrBadRequest} }

// Deliberate marks a handler's error as the operation's own answer, as a
// command's exit status is. It is ErrFailed, and is kept for the key like any
// other failure, but it counts against no breaker.
func Deliberate(err error) error { return &verdict{error: err, code: ErrFailed, deliberate: true} }

// Crashed is a handler's word that the process which does its work has died. The
// run ends as if this node had crashed: an idempotent or transactional operation
// starts again, up to three times in all for one call, and any other is left
// interrupted. Once a chunk was sent the call fails with ErrInterrupted, and only
// a new call with the same key starts the operation again.
func Crashed(err error) error { return &verdict{error: err, code: ErrInterrupted, crashed: true} }

// Unsure is a handler's word that it cannot tell whether the work happened.
// The call fails with ErrInterrupted, and the request is left interrupted until
// it is resolved.
func Unsure(err error) error { return &verdict{error: err, code: ErrInterrupted} }

// MarkPartial marks the handler's reply as degraded, and names what was not done.
func (r *Request) MarkPartial(missing string) {
	r.run.MarkDegraded(Degraded{Kind: DegradedPartial, Missing: missing})
}

// MarkDegraded adds d to the run's result. It names no peer: whom this node calls is
// not for every caller to know.
func (r *run) MarkDegraded(d Degraded) {
	r.mu.Lock()
	defer r.mu.Unlock()
	d = core.Combine(DegradedOf(r.meta), d)
	marks := protocol.Meta{
		protocol.MetaDegraded:        string(d.Kind),
		protocol.MetaDegradedCause:   string(d.Cause),
		protocol.MetaDegradedAge:     strconv.FormatInt(d.Age.Milliseconds(), 10),
		protocol.MetaDegradedMissing: d.Missing,
	}
	maps.DeleteFunc(marks, func(_, value string) bool { return value == "" || value == "0" })
	meta := protocol.Meta{}
	maps.Copy(meta, r.meta)
	maps.Copy(meta, marks)
	if r.meta = meta; meta.Check() != nil {
		r.meta = marks // the mark matters more than the handler's own metadata
	}
}
