package core

import (
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"go.opentelemetry.io/otel/trace"

	"github.com/wilco-p2p/wilco/protocol"
)

// EventKind says what an Event reports.
type EventKind string

// The kinds of Event.
const (
	EventLinked   EventKind = "linked"   // a link to Peer opened
	EventUnlinked EventKind = "unlinked" // a link closed, for the reason in Err

	EventAccepted EventKind = "accepted" // Peer has a call queued, or Running
	EventRetry    EventKind = "retry"    // a call met Err, and tries again after Wait
	EventCalled   EventKind = "called"   // a call ended; State is the DegradedKind of a reply that the peer marked

	EventBreaker     EventKind = "breaker"      // the breaker of Peer, or of its Op, went to State
	EventRetryDenied EventKind = "retry_denied" // a call met Err, and Peer's retry budget is spent
	EventHedge       EventKind = "hedge"        // a slow call of Op is being made at Peer too
	EventFallback    EventKind = "fallback"     // a call ended in Err, and a reply of the DegradedKind in State stood in

	EventServed    EventKind = "served"    // a request from Peer ended or was refused; State is as for a call
	EventDuplicate EventKind = "duplicate" // a repeated request joined its run or was replayed
)

// Event is something that happened in a node. It never holds a body.
type Event struct {
	Kind EventKind
	// Peer is a peer ID, and Address what a call was given to reach it by.
	Peer, Address string
	Op            string
	ID            protocol.ID
	// Err is nil for a success.
	Err *Error
	// Stray marks a request that Peer had no grant or ticket for, or whose Op does not
	// exist. Anyone can make up any number of such peers and operations.
	Stray bool

	// Span identifies the call or run in its trace, and Parent what caused it.
	Span   trace.SpanContext
	Parent trace.SpanID
	// Nested marks a call that a handler made.
	Nested bool

	// Start and Took cover the whole call or run. Of that, the request spent
	// Queued waiting at its receiver and Worked in its handler.
	Start                time.Time
	Took, Queued, Worked time.Duration
	Wait                 time.Duration
	Attempts             int
	Running, Replayed    bool
	State                string
}

// Observers are those who hear of a node's events. The zero value has none.
type Observers struct {
	mu   sync.Mutex // orders writers
	list atomic.Pointer[[]*func(Event)]
}

// Observe calls f with each event until stop is called.
func (o *Observers) Observe(f func(Event)) (stop func()) {
	o.change(func(list []*func(Event)) []*func(Event) { return append(list, &f) })
	return func() {
		o.change(func(list []*func(Event)) []*func(Event) {
			return slices.DeleteFunc(list, func(other *func(Event)) bool { return other == &f })
		})
	}
}

// Observed lets a busy path skip building an event that nobody wants.
func (o *Observers) Observed() bool { return len(o.load()) > 0 }

// Emit calls each observer, on this goroutine.
func (o *Observers) Emit(e *Event) {
	for _, f := range o.load() {
		(*f)(*e)
	}
}

func (o *Observers) load() []*func(Event) {
	if list := o.list.Load(); list != nil {
		return *list
	}
	return nil
}

func (o *Observers) change(edit func([]*func(Event)) []*func(Event)) {
	o.mu.Lock()
	defer o.mu.Unlock()
	next := edit(slices.Clone(o.load()))
	o.list.Store(&next)
}
