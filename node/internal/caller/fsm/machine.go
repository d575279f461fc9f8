// Package fsm makes every decision about one call: what to send, how long to back
// off, when to attach, when to give up, and what may then be said about whether
// the handler ran (spec §6).
//
// A Machine does no I/O, reads no clock, draws no random number and takes no
// lock. Its driver passes each Event to Step, and carries out the Action that
// comes back. A call that meets no trouble goes:
//
//	Started  → Connect
//	Linked   → Prepare
//	Prepared → Send
//	Sent     → Wait
//	Response → End
//
// The transcripts in testdata show the rest.
package fsm

import (
	"time"

	"github.com/wilco-p2p/wilco/protocol"
)

// Purpose is what a call asks of its peer.
type Purpose uint8

// The values of Purpose.
const (
	Run    Purpose = iota // REQUEST, or ATTACH once the receiver holds the request
	Follow                // ATTACH alone
	Cancel                // CANCEL
)

// Role says on whose behalf a call is made.
type Role uint8

// The values of Role.
const (
	// Application is a call that the program made.
	Application Role = iota
	// Hedge races an Application call at another member of its group.
	Hedge
	// Delivery carries a send from the outbox. Only its deadline makes it give up,
	// and neither breakers nor the retry budget hold it back.
	Delivery
	// Cleanup carries the CANCEL of a call that has ended, until its deadline.
	Cleanup
	// StatusQuery asks about a request that this process need not have made.
	StatusQuery
)

// Config is what a Machine is told of its call.
type Config struct {
	Purpose Purpose
	Role    Role
	Op      string
	Kind    protocol.Kind
	// Step means that the request is a named step of a handler.
	Step bool
	// Streaming means that the application gets each chunk as it arrives.
	Streaming bool
	// HasFallbacks makes the call give up early if it keeps being turned away.
	HasFallbacks bool
	// Elsewhere means that the request races or replaces another (spec C11).
	Elsewhere bool
	// AnyAge means that the request may be so old that its peer has forgotten it.
	AnyAge bool
	// Earlier are the attempts that were made before this call began.
	Earlier Attempts
}

// Machine is the state of one call.
type Machine struct {
	Attempts

	purpose                                          Purpose
	role                                             Role
	op                                               string
	step, streaming, hasFallbacks, elsewhere, anyAge bool

	// guessDurable means that only the peer's HELLO can tell whether the claim was synced.
	guessDurable bool
	// noDeadline means that the call waits for a HELLO to learn its timeout.
	noDeadline bool
	// hello is that of the latest link, and sending the frame that is on its way there.
	hello   *protocol.Hello
	sending protocol.Type

	// failure is the retryable error that is being dealt with.
	failure *protocol.Fault
	// delay is the backoff that follows if the retry budget allows.
	delay time.Duration
	// timedOut means that the budget is being asked whether an attempt may time out.
	timedOut   bool
	backingOff bool

	reply   reply
	outcome Outcome
}

// New returns the machine for a call, ready for Started.
func New(c Config) Machine {
	m := Machine{
		Attempts: c.Earlier, purpose: c.Purpose, role: c.Role, op: c.Op,
		step: c.Step, streaming: c.Streaming, hasFallbacks: c.HasFallbacks, elsewhere: c.Elsewhere, anyAge: c.AnyAge,
	}
	m.kind, m.misses = c.Kind, 0
	m.persistent = c.Role == Delivery || c.Role == Cleanup
	m.guessDurable = c.Role == StatusQuery && !m.durable
	return m
}

// Step takes in an event, and says what to do next.
func (m *Machine) Step(e *Event) Action {
	switch e.Kind {
	case Started:
		m.noDeadline = e.NoDeadline
		return m.connect()
	case Linked:
		return m.onLinked(e)
	case Prepared:
		return m.onPrepared(e)
	case Sent:
		return m.onSent(e)
	case Accepted:
		return m.onAccepted(e)
	case Response:
		return m.onResponse(e)
	case Failed:
		return m.onFailed(e)
	case Assessed:
		return m.onAssessed(e)
	case Charged:
		return m.onCharged(e)
	case BackedOff:
		return m.connect()
	case Aborted:
		return m.end(e.Fault)
	case Abandoned:
		return m.onAbandoned(e)
	case CancelEnded:
		return m.onCancelEnded(e)
	case Recovered:
		kind := m.kind
		m.Attempts = *e.Earlier
		m.kind = kind
		return Action{Do: Wait}
	case Replayed:
		return m.endWith(e.Result, e.Body)
	}
	panic("fsm: no such event")
}

// Purpose may change from Run to Follow, if the machine has slept (spec C1).
func (m *Machine) Purpose() Purpose { return m.purpose }

// Policed reports whether breakers and the retry budget apply. They never hold up
// an ATTACH or a CANCEL, nor a send, which has been promised delivery.
func (m *Machine) Policed() bool { return m.purpose == Run && m.role != Delivery }

// MayRunAgain reports whether a second run of the handler would do no harm.
func (m *Machine) MayRunAgain() bool { return m.idempotent && m.restartable() }

// restartable reports whether the application has seen nothing of the reply.
func (m *Machine) restartable() bool {
	return m.purpose == Run && (!m.streaming || m.reply.read == 0)
}
