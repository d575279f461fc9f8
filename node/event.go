package node

import "github.com/wilco-p2p/wilco/node/internal/core"

// EventKind says what an Event reports.
type EventKind = core.EventKind

// The kinds of Event.
const (
	EventLinked   = core.EventLinked   // a link to Peer opened
	EventUnlinked = core.EventUnlinked // a link closed, for the reason in Err

	EventAccepted = core.EventAccepted // Peer has a call queued, or Running
	EventRetry    = core.EventRetry    // a call met Err, and tries again after Wait
	EventCalled   = core.EventCalled   // a call ended; State is the DegradedKind of a reply that the peer marked

	EventBreaker     = core.EventBreaker     // the breaker of Peer, or of its Op, went to State
	EventRetryDenied = core.EventRetryDenied // a call met Err, and Peer's retry budget is spent
	EventHedge       = core.EventHedge       // a slow call of Op is being made at Peer too
	EventFallback    = core.EventFallback    // a call ended in Err, and a reply of the DegradedKind in State stood in

	EventServed    = core.EventServed    // a request from Peer ended or was refused; State is as for a call
	EventDuplicate = core.EventDuplicate // a repeated request joined its run or was replayed
)

// Event is something that happened in a node. It never holds a body. Its fields are:
//
//	Kind                 EventKind
//	Peer, Address        string // a peer ID, and what a call was given to reach it by
//	Op                   string
//	ID                   ID
//	Err                  *Error // nil for a success
//	Stray                bool   // Peer had no grant or ticket, or Op does not exist
//	Span                 trace.SpanContext // of the call or run
//	Parent               trace.SpanID      // of what caused it
//	Nested               bool              // a handler made the call
//	Start                time.Time
//	Took, Queued, Worked time.Duration // in all; in the receiver's queue; in its handler
//	Wait                 time.Duration
//	Attempts             int
//	Running, Replayed    bool
//	State                string
type Event = core.Event

// Observe calls f with each event until stop is called. f runs on the
// goroutine that did the work, so it must be quick and safe for concurrent use.
func (n *Node) Observe(f func(Event)) (stop func()) { return n.rt.Observe(f) }
