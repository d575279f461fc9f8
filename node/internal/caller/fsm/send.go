package fsm

import (
	"cmp"
	"slices"

	"github.com/wilco-p2p/wilco/protocol"
)

// maxDoublings bounds the growth of the attempt timeout (spec C4).
const maxDoublings = 3

func (m *Machine) connect() Action {
	m.backingOff = false
	return Action{Do: Connect}
}

// requesting reports whether the next frame is a REQUEST.
func (m *Machine) requesting() bool { return m.purpose == Run && !m.held && m.reply.run == 0 }

// onLinked checks the call against the peer's HELLO (spec C2, C8, C10).
func (m *Machine) onLinked(e *Event) Action {
	hello := e.Hello
	if m.noDeadline {
		op, _ := hello.Op(m.op)
		return Action{Do: SetTimeout, Timeout: cmp.Or(op.Timeout.Duration(), protocol.DefaultTimeout)}
	}
	if e.BodySize > hello.MaxBody() {
		return m.end(protocol.Faultf(protocol.TooLarge, protocol.RanNo, "the body has %d bytes, and the peer accepts %d", e.BodySize, hello.MaxBody()))
	}
	// A ledger that was renewed answers under its old ID for the records that it has.
	before := m.ledger
	if !m.bind(hello.Ledger, m.restartable()) && !hello.Former.Contains(before) {
		return m.end(protocol.Faultf(protocol.LedgerChanged, protocol.RanUnknown, "the peer has lost the ledger to which this request was sent"))
	}
	rebound := before != m.ledger && !before.IsZero()
	if rebound {
		m.restart()
	}
	if m.requesting() {
		op, listed := hello.Op(m.op)
		if m.role == Hedge && !op.Idempotent { // The call that it races may move here too.
			m.end(protocol.Faultf(protocol.Busy, protocol.RanNo, "the operation is not idempotent at this member, so it takes no hedge"))
			return Action{Do: End, Discard: rebound}
		}
		m.aim(e.Peer, op, listed)
	}
	if m.guessDurable {
		m.durable = syncsClaims(hello, m.op)
	}
	if e.NewLink {
		m.links++
	}
	m.hello = hello
	return Action{Do: Prepare, Record: m.requesting(), Discard: rebound}
}

// syncsClaims reports whether a peer makes the claims of op durable (spec R6). If
// the operation is not known, that must hold of them all.
func syncsClaims(hello *protocol.Hello, op string) bool {
	if op, listed := hello.Op(op); listed {
		return !op.Idempotent
	}
	return !slices.ContainsFunc(hello.Ops, func(op protocol.Op) bool { return op.Idempotent })
}

// onPrepared chooses the frame to send (spec C1, C11).
func (m *Machine) onPrepared(e *Event) Action {
	if e.Foreign {
		m.olderOpen, m.elsewhere = true, true
	}
	a := Action{Do: Send, Ledger: m.ledger, Doublings: min(m.misses, maxDoublings)}
	if m.Open() && m.mayBeForgotten(e) {
		// A REQUEST could run it again, and a CANCEL with time left could leave a
		// tombstone, which would say that it never ran.
		a.NoTime = true
		if m.purpose == Run {
			m.purpose = Follow
		}
	}
	switch {
	case m.purpose == Cancel:
		a.Frame = protocol.TypeCancel
	case m.requesting():
		m.elsewhere = m.elsewhere || m.moved()
		a.Frame, a.Attempt, a.Elsewhere = protocol.TypeRequest, uint64(m.sent+1), m.elsewhere
	default:
		a.Frame = protocol.TypeAttach
	}
	m.sending = a.Frame
	m.reply.result = nil // Its chunks are missing, and the peer may no longer have them.
	return a
}

// mayBeForgotten reports whether, by the wall clock, the receiver need no longer
// remember the request. The deadline misses that if this machine was asleep.
func (m *Machine) mayBeForgotten(e *Event) bool {
	retention := m.hello.Retention
	remembered := e.Timeout + cmp.Or(retention.Grace.Duration(), protocol.DefaultGrace)/2
	switch keys := cmp.Or(retention.Keys.Duration(), protocol.DefaultKeyRetention); m.kind {
	case protocol.KindKey:
		remembered = max(remembered, keys)
	case protocol.KindSend:
		remembered += keys
	case protocol.KindCall:
	}
	return m.anyAge || e.Age > remembered
}

func (m *Machine) onSent(e *Event) Action {
	switch m.sending { //nolint:exhaustive // a CANCEL changes nothing until it is answered
	case protocol.TypeRequest:
		m.requested()
	case protocol.TypeAttach:
		m.reply.askedFrom = e.Next
	}
	return Action{Do: Wait}
}
