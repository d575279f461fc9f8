package node

import (
	"errors"
	"slices"
	"time"

	"github.com/wilco-p2p/wilco/node/internal/core"
	"github.com/wilco-p2p/wilco/node/internal/policy"
	"github.com/wilco-p2p/wilco/protocol"
)

// CallOption changes one call.
type CallOption func(*callOptions)

type callOptions struct {
	key, step   string
	keyed       bool
	stepped     bool
	keepRunning bool
	keepAfter   []error
	sendTimeout time.Duration
	openEnded   time.Duration
	meta        protocol.Meta
	ownMeta     bool // meta is the call's, and not a route's
	info        *Info
	progress    func(Event)
	degraded    *Degraded
	breaker     *policy.BreakerRules // nil if off
	plan        *plan
}

// Key makes every call of this operation with this key, from any process that
// has this node's identity, one request: the handler starts once, and all get
// its result, for 24 hours after it ends. That includes an error or a cancel.
// The same key with another body or other metadata is ErrConflict.
func Key(key string) CallOption { return func(o *callOptions) { o.key, o.keyed = key, true } }

// Step is Key for a call that a handler makes: the key is the name together
// with the handler's own request, so a handler that is run again, here or on
// another replica, gets the results of the steps that it has taken. If that run
// cannot learn what became of a step, the step fails as ErrInterrupted, ran
// unknown, and is not sent again unless its operation is idempotent.
//
// A name stands for one call. Once it has succeeded, another use of it in the
// same run is ErrConflict, so number the steps of a loop.
func Step(name string) CallOption { return func(o *callOptions) { o.step, o.stepped = name, true } }

// KeepRunning lets the remote work go on when the context is cancelled, so that
// a later call with the same Key can collect it. If causes are given, that holds
// only for a context that was cancelled with one of them.
func KeepRunning(causes ...error) CallOption {
	return func(o *callOptions) { o.keepRunning, o.keepAfter = true, causes }
}

func (o *callOptions) keeps(cause error) bool {
	return o.keepRunning && !errors.Is(cause, errCancelAsked) && (len(o.keepAfter) == 0 || slices.Contains(o.keepAfter, cause))
}

// Meta sends metadata, up to 32 KiB, to the handler. It is a part of the request:
// a key that is used again with other metadata is ErrConflict.
func Meta(meta map[string]string) CallOption {
	return func(o *callOptions) { o.meta, o.ownMeta = meta, true }
}

// OpenEnded is for a call that should last as long as its reader wants it, such
// as a subscription. Its deadline is limit, in place of the default 10 minutes.
// A deadline that the context, a route or the peer's operation sets still applies.
func OpenEnded(limit time.Duration) CallOption { return func(o *callOptions) { o.openEnded = limit } }

// Progress calls f, on the caller's goroutine, with this call's events.
func Progress(f func(Event)) CallOption { return func(o *callOptions) { o.progress = f } }

// Report fills in info when the call ends, whether or not it succeeded.
// Its ID is there before the first chunk.
func Report(info *Info) CallOption { return func(o *callOptions) { o.info = info } }

// Info is how a call went.
type Info struct {
	ID ID
	// Peer is the peer ID that was called.
	Peer    string
	TraceID string
	// Attempts is how many times the request was sent.
	Attempts int
	// Replayed means that the result came from the peer's ledger.
	Replayed bool
	// Took is the whole call. Queued and Worked are as the peer measured them.
	Took, Queued, Worked time.Duration
	// Meta is what the handler set with SetReplyMeta.
	Meta map[string]string
	// Degraded is the reply's mark, if it has one.
	Degraded Degraded
}

// identify gives the request its ID, unless it has one.
func (c *call) identify(parent core.Parent) error {
	r := &c.request
	switch {
	case c.keyed && c.stepped:
		return errors.New("a call has a key or a step name, not both")
	case (c.keyed || c.stepped) && c.key+c.step == "":
		return errors.New("the key or step name is empty")
	case c.stepped && parent == nil:
		return errors.New("a step needs a handler's context")
	case c.keyed:
		r.ID, r.Kind = protocol.KeyID(r.Op, c.key), protocol.KindKey
	case c.stepped:
		key := parent.Ancestry().Key
		r.ID, r.Kind = protocol.StepID(key.Caller, key.ID, c.step), protocol.KindKey
	case r.ID.IsZero():
		r.ID = protocol.NewID()
		return nil // nobody else can be asking after it yet
	}
	r.Asker = c.node.askers.Add(1)
	return nil
}
