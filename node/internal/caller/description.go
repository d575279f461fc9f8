package caller

import (
	"context"
	"errors"
	"time"

	"github.com/wilco-p2p/wilco/node/internal/caller/fsm"
	"github.com/wilco-p2p/wilco/node/internal/core"
	"github.com/wilco-p2p/wilco/protocol"
)

// Description says what a call is to do. The application's calls, hedges, fallbacks,
// CANCELs, status queries and the outbox's deliveries are each made from one.
type Description struct {
	Purpose fsm.Purpose
	Role    fsm.Role
	// Peer is a peer or a group, as the application named it. To is what that resolves
	// to. If it is nil the call finds out, and in a group it changes as the call moves.
	Peer string
	To   *Target
	// Request needs only Op. It is given an ID and an asker number unless it has them.
	Request protocol.Request
	Body    []byte
	// Reason is that of a CANCEL.
	Reason string
	// Content names a keyed request whose Body may not be at hand.
	Content *protocol.Content

	// Earlier are the attempts that another call or another process has made.
	Earlier fsm.Attempts
	// Start is when the request was first made, and WallStart that by the wall clock.
	// Both are now if Start is zero.
	Start, WallStart time.Time
	// AnyAge means that the request may be so old that its peer has forgotten it.
	AnyAge bool
	// Deadline is needed by Pursue. An application's call works out its own.
	Deadline time.Time
	// BeforeRequest, if it is set, must succeed before each REQUEST is sent.
	BeforeRequest func(context.Context) *protocol.Fault

	Options

	parent core.Parent // nil unless a handler makes the call
	group  *group      // nil for a call to one peer
	routed bool        // the options of its routes apply
	yield  func([]byte, error) bool
	decode Decoder
}

// Call is one call, from its first dial to its outcome. Only the goroutine that
// makes it touches it, but for its mailbox and its entry in the registry.
type Call struct {
	Description
	caller  *Caller
	machine fsm.Machine
	// mistake is what is wrong with the call's options.
	mistake error

	session *Session // the one that routes responses to box
	box     mailbox
	reader  reader
	dialled bool
	// lastError is the latest retryable one, until the call is accepted.
	lastError *protocol.Fault

	// lastChance is the deadline, plus what is reserved for fallbacks.
	lastChance time.Time
	lineage    core.Lineage
	place      placement
	permit     permit
	entry      entry
	// turn is set for a step that has its name's turn.
	turn *step
}

// NewCall returns the call that d and opts describe. It does no I/O.
func (cr *Caller) NewCall(d *Description, opts ...Option) *Call {
	c, _ := cr.spareCalls.Get().(*Call)
	if c == nil {
		c = &Call{box: mailbox{wake: make(chan struct{}, 1)}}
	}
	c.Description, c.caller = *d, cr
	c.box.room = 4 * max(cr.rt.Limits.Body, protocol.DefaultMaxBody)
	if c.Start.IsZero() {
		c.Start = time.Now()
		c.WallStart = cr.rt.Wall(c.Start)
	}
	r := &c.Request
	if c.To == nil && r.Kind != protocol.KindSend { // A send is bound to one peer.
		c.group = cr.groupNamed(c.Peer)
	}
	if r.TraceParent != "" {
		c.lineage.Span = core.SpanFrom(r.TraceParent, r.TraceState)
	}
	c.Breaker = cr.breaker
	c.applyOptions(opts)
	c.mergeExtraMeta()
	if !c.Plan.needsWholeReply() {
		c.reader.yield = c.yield
	}
	c.mistake = c.identify()
	c.machine = fsm.New(fsm.Config{
		Purpose: c.Purpose, Role: c.Role, Op: r.Op, Kind: r.Kind, Step: c.Stepped, Streaming: c.reader.yield != nil,
		HasFallbacks: c.Plan.hasFallbacks(), Elsewhere: r.Elsewhere, AnyAge: c.AnyAge, Earlier: c.Earlier,
	})
	return c
}

// identify gives the request its ID and its asker number, unless it has them.
func (c *Call) identify() error {
	r := &c.Request
	switch {
	case c.Keyed && c.Stepped:
		return errors.New("a call has a key or a step name, not both")
	case (c.Keyed || c.Stepped) && c.Key+c.Step == "":
		return errors.New("the key or step name is empty")
	case c.Stepped && c.parent == nil:
		return errors.New("a step needs a handler's context")
	case c.Keyed:
		r.ID, r.Kind = protocol.KeyID(r.Op, c.Key), protocol.KindKey
	case c.Stepped:
		key := c.parent.Ancestry().Key
		r.ID, r.Kind = protocol.StepID(key.Caller, key.ID, c.Step), protocol.KindKey
	case r.ID.IsZero():
		r.ID = protocol.NewID()
		return nil // Nobody else can be asking about it yet.
	}
	if r.Asker == 0 {
		r.Asker = c.caller.askers.next()
	}
	return nil
}

// recycle offers a call that is over to the next one, unless another goroutine
// may still hold it: a hedge, or a reader that is part way through a response.
func (c *Call) recycle() {
	if cr := c.caller; c.Plan == nil && c.box.readers.Load() == 0 {
		*c = Call{box: mailbox{wake: c.box.wake}} // A stray signal in wake is harmless.
		cr.spareCalls.Put(c)
	}
}

// Attempts is what the call knows of its attempts so far.
func (c *Call) Attempts() *fsm.Attempts { return &c.machine.Attempts }

// Reply is that of a call that has succeeded, less any chunks that were yielded.
func (c *Call) Reply() []byte {
	tail := c.machine.Outcome().Body
	if c.reader.joined == nil {
		return tail
	}
	return append(c.reader.joined, tail...)
}

// result is the one that the peer recorded, or nil until that has come.
func (c *Call) result() *protocol.Result { return c.machine.Outcome().Result }

// ErrorOf is f as the failure of this call.
func (c *Call) ErrorOf(f *protocol.Fault, ran protocol.Ran) *core.Error {
	return &core.Error{
		Code: f.Code, Ran: ran, Message: f.Message, RetryAfter: f.RetryAfter.Duration(), Origin: f.Origin,
		Peer: c.Peer, Op: c.Request.Op, ID: c.Request.ID, Attempts: c.machine.Sent(),
	}
}
