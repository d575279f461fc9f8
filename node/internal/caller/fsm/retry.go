package fsm

import (
	"time"

	"github.com/wilco-p2p/wilco/protocol"
)

// The retry schedule (spec C3).
const (
	backoffBase = 200 * time.Millisecond
	// MaxBackoff is the longest wait that the peer did not ask for.
	MaxBackoff  = 8 * time.Second
	maxAttempts = 10
	// longWait is a retry-after that a new link cuts short, because a peer that has
	// restarted may have room sooner than it said.
	longWait = time.Minute
)

func (m *Machine) onFailed(e *Event) Action {
	if e.NoAddress && !m.persistent {
		return m.end(e.Fault)
	}
	return m.retry(e.Fault)
}

// missed reports whether f means that the peer was not heard from. A peer that has
// moved may leave its address to another.
func (m *Machine) missed(f *protocol.Fault) bool {
	return f.Code == protocol.Unreachable || f.Code == protocol.WrongPeer && m.persistent
}

// retry counts an error, and ends the call if it is final or is one too many.
func (m *Machine) retry(f *protocol.Fault) Action {
	m.failures++
	switch missed := m.missed(f); {
	case !missed && !f.Code.Retryable(), !m.persistent && m.failures >= maxAttempts:
		return m.end(f)
	case missed:
		m.misses++
	default:
		m.refusals++
	}
	m.failure = f
	return Action{Do: Assess, Fault: f}
}

func (m *Machine) onAssessed(e *Event) Action {
	f := m.failure
	m.delay = m.delayAfter(f, e.Random)
	retryAfter := f.RetryAfter.Duration()
	switch {
	case m.noDeadline && e.Left < 0:
		return m.end(f)
	case e.Failover:
		m.delay = 0
	case m.hasFallbacks && m.failures >= 2 && !m.Open():
		return m.end(f) // Its fallbacks are a better use of the time.
	case retryAfter > 0 && retryAfter >= e.Left && m.Policed() && !m.Open():
		return m.end(f) // It cannot outlast the wait, and no other attempt may yet be answered.
	case f.Code == protocol.Busy && m.Policed():
		return Action{Do: Charge, Fault: f}
	}
	return m.backOff(false)
}

func (m *Machine) onCharged(e *Event) Action {
	timedOut := m.timedOut
	m.timedOut = false
	switch {
	case timedOut && e.Granted:
		return m.retry(m.failure)
	case timedOut:
		return Action{Do: Wait, Rearm: true} // The attempt that was sent may yet be answered.
	case e.Granted:
		return m.backOff(true)
	}
	return m.end(m.failure)
}

func (m *Machine) backOff(paid bool) Action {
	ran := m.Ran()
	m.backingOff = true
	m.keyFresh = false // Another process may use the key meanwhile.
	return Action{
		Do: BackOff, Fault: m.failure, Delay: m.delay, Paid: paid, Ran: ran,
		WakeOnLink: m.failure.Code != protocol.Busy || m.delay > longWait,
	}
}

// delayAfter is how long to back off after f, which has been counted.
func (m *Machine) delayAfter(f *protocol.Fault, random float64) time.Duration {
	switch missed := m.missed(f); {
	case missed && m.misses == 1 && m.held:
		return 0
	case missed:
		return fullJitter(m.misses, random)
	case m.refusals == 1 && (f.Code == protocol.NotFound || f.Code == protocol.Stale):
		return 0 // Neither is a sign of load.
	}
	return f.RetryAfter.Duration() + fullJitter(m.refusals, random)
}

// fullJitter is exponential backoff after the nth error, spread from zero to its ceiling.
func fullJitter(n int, random float64) time.Duration {
	return time.Duration(random * float64(min(backoffBase<<min(n-1, 16), MaxBackoff)))
}
