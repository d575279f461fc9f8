package node

import (
	"context"

	"github.com/wilco-p2p/wilco/node/internal/receiver"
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

	run *receiver.Run
}

func newRequest(r *receiver.Request) *Request {
	return &Request{ID: r.Key.ID, Caller: r.Key.Caller, Op: r.Op, Body: r.Body, Meta: r.Meta, Hops: r.Hops, Again: r.Again, run: r.Run}
}

// GlobalID is the same on every retry and every replica, and differs between
// callers. Pass it on as the idempotency key of an outside system.
func (r *Request) GlobalID() ID { return protocol.GlobalID(r.Caller, r.ID) }

// Send streams a copy of chunk to the caller, ahead of the handler's return
// value. It waits while the caller is behind, and fails once the request's
// context has ended.
func (r *Request) Send(chunk []byte) error { return r.run.Send(chunk) }

// Write makes a Request an io.Writer. Unlike Send it takes any length, and
// does not keep boundaries.
func (r *Request) Write(p []byte) (int, error) { return r.run.Write(p) }

// Draining is closed when the node begins to shut down. A handler that would
// otherwise run for ever should then finish.
func (r *Request) Draining() <-chan struct{} { return r.run.Draining() }

// SetReplyMeta adds metadata to the result, up to 32 KiB in all.
func (r *Request) SetReplyMeta(key, value string) error { return r.run.SetReplyMeta(key, value) }

// MarkPartial marks the handler's reply as degraded, and names what was not done.
func (r *Request) MarkPartial(missing string) {
	r.run.MarkDegraded(Degraded{Kind: DegradedPartial, Missing: missing})
}

// Handoff is the request's context as text that fits a header or an environment
// variable, for a process that does the handler's work. Node.Inherit reads it.
func (r *Request) Handoff() string { return r.run.Handoff() }

// Inherit returns a context whose calls are children of the request that made
// handoff. On the node that runs the request, it is the handler's own. Elsewhere
// it has the deadline, trace, hops and steps, but learns of no cancel, and its
// steps are unknown once the request has run on another replica.
func (n *Node) Inherit(handoff string) (context.Context, context.CancelFunc, error) {
	return n.receiver.Inherit(handoff)
}
