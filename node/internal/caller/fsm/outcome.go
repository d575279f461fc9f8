package fsm

import "github.com/wilco-p2p/wilco/protocol"

// Outcome is how a call ended.
type Outcome struct {
	// Fault is nil for a success, and for a CANCEL that found its request running.
	Fault *protocol.Fault
	// Ran is what the caller may report, which need not be what Fault says.
	Ran protocol.Ran
	// Result is the one that the peer recorded, if it has come, and Body its body.
	Result *protocol.Result
	Body   []byte
	Forget Forget
}

// Forget is what a FORGET says of a request (spec C7).
type Forget uint8

// The values of Forget.
const (
	Keep Forget = iota // it is left out
	Drop               // no copy of the request can still arrive
	Bury               // the receiver must keep a tombstone
)

// Outcome is zero until Step has returned End or StartCancel.
func (m *Machine) Outcome() *Outcome { return &m.outcome }

// end ends the call with no recorded result.
func (m *Machine) end(f *protocol.Fault) Action {
	ran := m.Ran()
	if f != nil {
		ran = m.ranAfter(f, false)
	}
	if f != nil && f.Code == protocol.Conflict && m.step && ran == protocol.RanNo {
		ran = protocol.RanUnknown // A step can only conflict with its own earlier run (spec H9).
	}
	m.outcome = Outcome{Fault: f, Ran: ran}
	return Action{Do: End}
}

// endWith ends the call with a recorded result.
func (m *Machine) endWith(r *protocol.Result, body []byte) Action {
	m.outcome = Outcome{Fault: r.Fault, Ran: protocol.RanYes, Result: r, Body: body, Forget: m.forget(r)}
	if r.Fault != nil {
		m.outcome.Ran = m.ranAfter(r.Fault, true)
	}
	return Action{Do: End}
}

func (m *Machine) forget(r *protocol.Result) Forget {
	switch {
	case m.kind == protocol.KindKey, m.role == StatusQuery, r.Fault != nil && r.Fault.Code == protocol.Interrupted:
		return Keep
	case m.sent == 1 && !m.olderOpen && r.Attempt == 1:
		return Drop
	}
	return Bury
}

// onAbandoned decides whether a call that has failed must stop what it may have
// started (spec C6, H10).
func (m *Machine) onAbandoned(e *Event) Action {
	keyed, cancel := m.kind != protocol.KindCall, false
	switch code := m.outcome.Fault.Code; {
	case m.outcome.Result != nil, !m.Open(), e.KeepRunning:
	case code == protocol.Cancelled:
		cancel = !keyed || !e.RunsAgain
	case code == protocol.Deadline, code == protocol.Closed, code == protocol.LedgerChanged:
	default:
		// It is giving up. Nobody can collect a plain call's result, and the answer
		// to a CANCEL may prove that it never ran.
		cancel = !keyed && e.Listening
	}
	if cancel {
		return Action{Do: StartCancel}
	}
	return Action{Do: End}
}

// onCancelEnded takes in the answer to the CANCEL, which may say more about whether
// the handler ran, or that its reply won the race.
func (m *Machine) onCancelEnded(e *Event) Action {
	switch answer := &e.Cleanup.outcome; {
	case answer.Result == nil || e.Left <= 0:
		m.outcome.Ran = e.Cleanup.Ran()
	case answer.Fault != nil:
		m.outcome.Ran = answer.Ran
	case answer.Result.Chunks > 0 || e.Run != 0:
		m.outcome.Ran = protocol.RanYes
	default:
		m.endWith(answer.Result, answer.Body)
		if m.outcome.Forget == Drop {
			m.outcome.Forget = Bury // A CANCEL was sent.
		}
	}
	return Action{Do: End}
}
