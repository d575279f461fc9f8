package node

import (
	"errors"
	"maps"
	"time"

	"github.com/wilco-p2p/wilco/protocol"
)

// Request is what a handler is asked to do.
type Request struct {
	// ID is the same on every retry, and unique for its Caller. Pass the pair
	// on as the idempotency key of an outside system.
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
func (r *Request) Draining() <-chan struct{} { return r.run.node.drained }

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
}

func (v *verdict) Unwrap() error { return v.error }

// TryLater is a handler's word that it did nothing. The caller sends the
// request again, no sooner than after, and the handler starts afresh. Once a
// chunk was sent it is an ordinary error.
func TryLater(after time.Duration) error {
	return &verdict{errors.New("the handler did nothing, and asks to be tried later"), ErrBusy, after}
}

// BadRequest marks a handler's error as the caller's mistake, which counts
// against no breaker.
func BadRequest(err error) error { return &verdict{error: err, code: ErrBadRequest} }

// Unsure is a handler's word that it cannot tell whether the work happened, as
// when its own backend vanished mid-request. The request is left interrupted,
// as by a crash, until it is resolved.
func Unsure(err error) error { return &verdict{error: err, code: ErrInterrupted} }
