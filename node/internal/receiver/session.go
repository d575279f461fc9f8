package receiver

import (
	"slices"
	"time"

	"github.com/wilco-p2p/wilco/dedup"
	"github.com/wilco-p2p/wilco/node/internal/policy"
	"github.com/wilco-p2p/wilco/protocol"
	"github.com/wilco-p2p/wilco/transport"
)

// Session is the receiver's side of one link. Its methods run on the link's
// readers, so they wait for nothing but a body. The rest is left to a worker.
type Session struct {
	rc     *Receiver
	link   *transport.Link
	caller string // the peer's ID, as text
}

// NewSession returns the session of a link that has just opened.
func (rc *Receiver) NewSession(link *transport.Link) *Session {
	return &Session{rc: rc, link: link, caller: link.Peer().String()}
}

// Receive takes a REQUEST, ATTACH, CANCEL, ACK or FORGET, and ignores any other frame.
func (s *Session) Receive(f protocol.Frame, body *transport.Body) {
	switch f := f.(type) {
	case *protocol.Request:
		s.onRequest(f, body)
	case *protocol.Attach:
		m := &message{from: follower{session: s, id: f.ID, asker: f.Asker, run: f.Run, next: f.Next}, ledgerID: f.Ledger}
		m.setFingerprints(f.Content)
		s.dispatch(m, nil)
	case *protocol.Cancel:
		m := &message{from: follower{session: s, id: f.ID, asker: f.Asker, resultOnly: true}, ledgerID: f.Ledger, cancel: f}
		m.setFingerprints(f.Content)
		s.dispatch(m, nil)
	case *protocol.Ack:
		if r := s.rc.runs.find(s.key(f.ID)); r != nil {
			r.acknowledge(f.Run, f.Next)
		}
	case *protocol.Forget:
		if s.rc.ledger != nil {
			s.rc.ledger.Forget(s.caller, f)
		}
	}
}

func (s *Session) key(id protocol.ID) dedup.Key { return dedup.Key{Caller: s.caller, ID: id} }

func (s *Session) mayCall(op string) bool { return s.rc.auth.MayCall(s.link.Peer(), op) }

func (s *Session) onRequest(f *protocol.Request, body *transport.Body) {
	now := time.Now()
	m := &message{
		from:    follower{session: s, id: f.ID, asker: f.Asker, attempt: f.Attempt, expires: now.Add(f.Remaining.Duration())},
		request: f, op: s.rc.ops.find(f.Op), ledgerID: f.Ledger, arrived: now,
	}
	if !s.link.Fresh(f.Stamp) {
		m.rejectWithoutLookup(protocol.Stale, "the request was too long on its way")
		return
	}
	if gate := s.rc.auth.GateOf(f.Op); !s.mayCall(f.Op) || gate != nil && !gate.WillRead(body.Len()) {
		body = nil // It will be denied, so its body is never held.
	}
	s.dispatch(m, body)
}

// dispatch counts a message against the quota, reads its body unless that is nil,
// and hands it to a worker.
func (s *Session) dispatch(m *message, body *transport.Body) {
	rc := s.rc
	if rc.ledger == nil || !m.namesCurrentLedger() && !slices.Contains(rc.ledger.Former(), m.ledgerID) {
		m.from.sendFault(errLedgerChanged)
		return
	}
	length := 0
	if body != nil {
		length = body.Len()
	}
	// An ATTACH or a CANCEL is urgent: it is how a peer at its limit gets back under it.
	urgent := m.request == nil
	m.held = rc.rt.Quota.Hold(s.caller, policy.Request, 0)
	if !m.held.Admit(rc.costOf(m.request, length), urgent) {
		m.rejectWithoutLookup(protocol.Busy, "too many requests, or too many bytes, are in flight")
		return
	}
	rc.rt.Active.Add(1)
	m.bodySkipped = body == nil
	if body != nil {
		var err error
		m.body, err = body.Read()
		if err != nil {
			m.release()
			return
		}
	}
	rc.workers.submit(m)
}

// costOf is what a message counts for in the quota. The longest body always fits by itself.
func (rc *Receiver) costOf(request *protocol.Request, body int) int {
	const tokenSize = 8
	cost := policy.MessageCost + body
	if request != nil {
		cost += metaCost(request.Meta) + len(request.TraceParent) + len(request.TraceState) + tokenSize*len(request.Path)
	}
	return min(cost, rc.rt.Limits.PeerBytes, rc.rt.Limits.NodeBytes)
}

func metaCost(meta protocol.Meta) (cost int) {
	const entryCost = 48 // about what a map spends on an entry, apart from its text
	for key, value := range meta {
		cost += entryCost + len(key) + len(value)
	}
	return cost
}
