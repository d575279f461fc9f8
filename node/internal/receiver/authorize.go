package receiver

import (
	"github.com/wilco-p2p/wilco/dedup"
	"github.com/wilco-p2p/wilco/node/internal/core"
	"github.com/wilco-p2p/wilco/protocol"
	"github.com/wilco-p2p/wilco/transport"
)

// Authorizer says what peers may ask. Its methods must not block.
type Authorizer interface {
	// Granted reports whether peer has been granted anything at all.
	Granted(peer transport.PeerID) bool
	// MayCall reports whether peer may call op.
	MayCall(peer transport.PeerID, op string) bool
	// GateOf is the gate of an operation, or nil if it has none.
	GateOf(op string) Gate
}

// Gate judges each request for an operation by its body. It suits an operation that
// strangers may call, because a request that it refuses never reaches the ledger.
type Gate interface {
	// WillRead reports whether a body of this length is worth reading. If not, the
	// request is refused. It runs on a link's reader, and must not block.
	WillRead(length int) bool
	// Check returns the refusal of a request, or nil. The receiver sets its Ran.
	// body is nil if it was not read.
	Check(peer transport.PeerID, body []byte) *protocol.Fault
}

const reasonRevoked = "the caller's grant was revoked"

// authorize returns the refusal of a message that its peer may not send (spec R1), or nil.
func (m *message) authorize() *protocol.Fault {
	s := m.from.session
	if m.request == nil {
		if !s.rc.auth.Granted(s.link.Peer()) {
			return m.denial(protocol.RanUnknown)
		}
		return nil // Its operation is checked once its run or record has been found.
	}
	if gate := s.rc.auth.GateOf(m.request.Op); gate != nil {
		if f := gate.Check(s.link.Peer(), m.body); f != nil {
			return withRan(f, m.ranWithoutLookup())
		}
	}
	if m.bodySkipped || !s.mayCall(m.request.Op) {
		return m.denial(m.ranOfDenial())
	}
	return nil
}

// ranOfDenial looks up a keyed request, so that a peer with no grant still learns
// that its key is unused.
func (m *message) ranOfDenial() protocol.Ran {
	rc, ran := m.receiver(), m.ranWithoutLookup()
	if ran == protocol.RanUnknown && rc.runs.find(m.key()) == nil {
		if record, err := rc.ledger.Lookup(rc.rt.Life, m.key()); record == nil && err == nil && m.namesCurrentLedger() {
			return protocol.RanNo
		}
	}
	return ran
}

func (m *message) denial(ran protocol.Ran) *protocol.Fault {
	s := m.from.session
	switch {
	case !s.rc.auth.Granted(s.link.Peer()):
		return protocol.Faultf(protocol.Denied, ran, "the peer has not allowed %s to call it", s.caller)
	case m.request == nil:
		return protocol.Faultf(protocol.Denied, ran, "the peer no longer allows %s to call this request's operation", s.caller)
	}
	return protocol.Faultf(protocol.Denied, ran, "the peer has not allowed %s to call %q", s.caller, m.request.Op)
}

// StopRevoked stops the runs whose callers no longer have a grant for them. Call it
// after the Authorizer has changed.
func (rc *Receiver) StopRevoked() {
	for _, r := range rc.runs.all() {
		if r.op != nil && !r.stillGranted() {
			r.revoke()
		}
	}
}

func (r *Run) stillGranted() bool { return r.msg.from.session.mayCall(r.msg.request.Op) }

// revoke stops the run of a caller that has lost its grant. A stream ends now,
// because chunks may be waiting for its followers. Any other reply is withheld
// when it is delivered.
func (r *Run) revoke() {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.stop(core.Cancelled(reasonRevoked))
	if r.stage != started || r.out == nil {
		return
	}
	answer := protocol.Faultf(protocol.Cancelled, protocol.RanYes, reasonRevoked)
	if r.returned {
		answer = protocol.Faultf(protocol.Denied, protocol.RanUnknown, reasonRevoked) // It is too late to stop it.
	}
	for _, f := range r.followers {
		f.drop()
		f.sendFault(answer)
	}
	r.followers = nil
	r.out.written.Broadcast() // Their feeds must learn that they were dropped.
}

// disclosable is what the run's caller may be told of o. A caller that has lost its
// grant learns of a cancel, but of nothing that the handler said.
func (r *Run) disclosable(o *dedup.Outcome) *dedup.Outcome {
	switch f := o.Fault; {
	case f != nil && f.Ran != protocol.RanYes, r.stillGranted():
		return o
	case f != nil && f.Code == protocol.Cancelled:
		return &dedup.Outcome{Fault: f}
	}
	return &dedup.Outcome{Fault: protocol.Faultf(protocol.Denied, protocol.RanUnknown, "%s, so the result is withheld", reasonRevoked)}
}
