package node

import (
	"time"

	"github.com/wilco-p2p/wilco/node/internal/caller"
)

// CallOption changes one call.
type CallOption = caller.Option

// Key makes every call of this operation with this key, from any process that
// has this node's identity, one request: the handler starts once, and all get
// its result, for 24 hours after it ends. That includes an error or a cancel.
// The same key with another body or other metadata is ErrConflict.
func Key(key string) CallOption { return func(o *caller.Options) { o.Key, o.Keyed = key, true } }

// Step is Key for a call that a handler makes: the key is the name together
// with the handler's own request, so a handler that is run again, here or on
// another replica, gets the results of the steps that it has taken. If that run
// cannot learn what became of a step, the step fails as ErrInterrupted, ran
// unknown, and is not sent again unless its operation is idempotent.
//
// A name stands for one call. Once it has succeeded, another use of it in the
// same run is ErrConflict, so number the steps of a loop.
func Step(name string) CallOption { return func(o *caller.Options) { o.Step, o.Stepped = name, true } }

// KeepRunning lets the remote work go on when the context is cancelled, so that
// a later call with the same Key can collect it. If causes are given, that holds
// only for a context that was cancelled with one of them.
func KeepRunning(causes ...error) CallOption {
	return func(o *caller.Options) { o.KeepRunning, o.KeepAfter = true, causes }
}

// Meta sends metadata, up to 32 KiB, to the handler. It is a part of the request:
// a key that is used again with other metadata is ErrConflict.
func Meta(meta map[string]string) CallOption {
	return func(o *caller.Options) { o.Meta, o.OwnMeta = meta, true }
}

// OpenEnded is for a call that should last as long as its reader wants it, such
// as a subscription. Its deadline is limit, in place of the default 10 minutes.
// A deadline that the context, a route or the peer's operation sets still applies.
func OpenEnded(limit time.Duration) CallOption {
	return func(o *caller.Options) { o.OpenEnded = limit }
}

// Progress calls f, on the caller's goroutine, with this call's events.
func Progress(f func(Event)) CallOption { return func(o *caller.Options) { o.Progress = f } }

// Report fills in info when the call ends, whether or not it succeeded.
// Its ID is there before the first chunk.
func Report(info *Info) CallOption {
	return func(o *caller.Options) { o.Info = (*caller.Info)(info) }
}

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
