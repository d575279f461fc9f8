package receiver

import (
	"time"

	"github.com/wilco-p2p/wilco/dedup"
	"github.com/wilco-p2p/wilco/node/internal/core"
	"github.com/wilco-p2p/wilco/node/internal/policy"
	"github.com/wilco-p2p/wilco/protocol"
)

// message is a REQUEST, ATTACH or CANCEL that has yet to be answered. The spec
// calls these questions.
type message struct {
	from follower // where its answers go
	// At most one of these is set. With neither, the message is an ATTACH.
	request *protocol.Request
	cancel  *protocol.Cancel

	op       *Operation  // nil unless it is a REQUEST for an operation that exists
	ledgerID protocol.ID // the ledger that it names
	body     []byte
	// Each is zero if the message does not give it.
	fingerprint, metaFingerprint protocol.Fingerprint

	arrived     time.Time
	held        policy.Hold  // counts the message itself
	reply       *policy.Hold // nil unless its reply is, or may be, long
	bodySkipped bool
	next        *message // in the workers' queue
}

func (m *message) receiver() *Receiver { return m.from.session.rc }

func (m *message) key() dedup.Key { return m.from.session.key(m.from.id) }

// namesCurrentLedger is false for a message that names a former ledger. A record
// still answers such a message, but the lack of a record proves nothing (spec R2).
// A shared ledger can be renewed at any moment, so ask after the ledger has answered.
func (m *message) namesCurrentLedger() bool { return m.ledgerID == m.receiver().ledger.ID() }

// handle answers the message, on a worker. Messages about one record take turns at
// the ledger. The first puts a run in the table. The others follow that run or, if
// it ends without accepting them, try again to be first.
func (m *message) handle() {
	defer m.release()
	if refusal := m.authorize(); refusal != nil {
		m.reject(refusal)
		return
	}
	if m.request != nil {
		m.fingerprint = protocol.NewFingerprint(m.request.Op, m.body)
		if m.request.Kind == protocol.KindKey {
			m.metaFingerprint = protocol.NewMetaFingerprint(m.from.id, m.request.Meta)
		}
	}
	for {
		r, first := m.receiver().runs.enter(m)
		switch {
		case first && m.request != nil && m.namesCurrentLedger():
			r.serve()
		case first:
			m.answerFromLedger(r)
		case !r.join(m):
			continue
		}
		return
	}
}

// release gives back the memory that the message held.
func (m *message) release() {
	m.body = nil
	if m.reply != nil {
		m.reply.Release()
	}
	m.held.Release()
	m.receiver().rt.Active.Add(-1)
}

// replyHold is the room for the message's reply. A running stream's chunks have their own.
func (m *message) replyHold() *policy.Hold {
	if m.reply == nil {
		rc, op := m.receiver(), ""
		if m.request != nil {
			op = m.request.Op
		}
		m.reply = rc.rt.Quota.Expect(m.from.session.caller, op, rc.hopsLeft(m.request))
	}
	return m.reply
}

// reject refuses a message that has no run of its own.
func (m *message) reject(f *protocol.Fault) {
	m.from.sendFault(f)
	m.report(core.EventServed, f)
}

func (m *message) rejectWithoutLookup(code protocol.Code, why string) {
	m.reject(protocol.Faultf(code, m.ranWithoutLookup(), "%s", why))
}

// ranWithoutLookup is the ran of a refusal that is made with no knowledge of the
// record (spec R19).
func (m *message) ranWithoutLookup() protocol.Ran {
	if m.request != nil && m.request.Kind != protocol.KindKey {
		return protocol.RanNo
	}
	return protocol.RanUnknown
}

// report tells observers about a REQUEST. They hear nothing of other messages.
func (m *message) report(kind core.EventKind, f *protocol.Fault) {
	if rt := m.receiver().rt; m.request != nil && rt.Observed() {
		e := m.event(kind, core.LineageOf(m.request), f)
		rt.Emit(&e)
	}
}

func (m *message) event(kind core.EventKind, l core.Lineage, f *protocol.Fault) core.Event {
	s := m.from.session
	e := core.Event{
		Kind: kind, Peer: s.caller, Op: m.request.Op, ID: m.from.id, Attempts: int(m.from.attempt),
		Span: l.Span, Parent: l.Parent, Start: m.arrived, Took: time.Since(m.arrived),
	}
	if f != nil {
		e.Err = &core.Error{Code: f.Code, Ran: f.Ran, Message: f.Message, Origin: f.Origin, Op: e.Op, ID: e.ID}
		e.Stray = f.Ran != protocol.RanYes && (m.op == nil || s.rc.auth.GateOf(e.Op) != nil || !s.mayCall(e.Op))
	}
	return e
}
