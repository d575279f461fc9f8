package node

import (
	"slices"
	"time"

	"github.com/wilco-p2p/wilco/dedup"
	"github.com/wilco-p2p/wilco/node/internal/core"
	"github.com/wilco-p2p/wilco/node/internal/policy"
	"github.com/wilco-p2p/wilco/protocol"
	"github.com/wilco-p2p/wilco/transport"
)

// question is a REQUEST, ATTACH or CANCEL on its way to being answered.
type question struct {
	follower
	// At most one of these is set; with neither it is an ATTACH.
	request *protocol.Request
	cancel  *protocol.Cancel

	ledger ID // the one that it names
	body   []byte
	// Each is zero if the question does not give it.
	fingerprint, metaFingerprint protocol.Fingerprint

	arrived time.Time
	held    policy.Hold  // the question itself
	reply   *policy.Hold // nil unless its reply is, or may be, long
	unread  bool         // the body was discarded
	behind  *question    // in the workers' queue
}

func (s *inboundSession) key(id ID) dedup.Key { return dedup.Key{Caller: s.peer, ID: id} }

func (s *inboundSession) onRequest(f *protocol.Request, body *transport.Body) {
	q := &question{follower: follower{session: s, followerKey: followerKey{f.ID, f.Asker}, attempt: f.Attempt}, request: f, arrived: time.Now()}
	q.expires = q.arrived.Add(f.Remaining.Duration())
	if !s.link.Fresh(f.Stamp) {
		q.turnAway(ErrStale, "the request was too long on its way")
		return
	}
	if !q.mayCall(f.Op) || f.Op == core.OpJoin && !s.node.peers.ExpectsJoin(body.Len()) {
		body = nil // it will be denied, so its body is never held
	}
	q.admit(f.Ledger, body)
}

func (s *inboundSession) onAttach(f *protocol.Attach) {
	q := &question{follower: follower{session: s, followerKey: followerKey{f.ID, f.Asker}, run: f.Run, next: f.Next}}
	q.expect(f.Content)
	q.admit(f.Ledger, nil)
}

func (s *inboundSession) onCancel(f *protocol.Cancel) {
	q := &question{follower: follower{session: s, followerKey: followerKey{f.ID, f.Asker}, resultOnly: true}, cancel: f}
	q.expect(f.Content)
	q.admit(f.Ledger, nil)
}

// admit makes the checks that come before any allocation, and hands the
// question to a worker. It runs on the link's reader.
func (q *question) admit(ledger ID, body *transport.Body) {
	s, n := q.session, q.session.node
	q.ledger = ledger
	if n.ledger == nil || !q.addressed() && !slices.Contains(n.ledger.Former(), ledger) {
		q.post(errLedgerChanged)
		return
	}
	length := 0
	if body != nil {
		length = body.Len()
	}
	// An ATTACH or a CANCEL is urgent: it is how a peer at its limit gets back under it.
	q.held = n.rt.Quota.Hold(s.peer, policy.Request, 0)
	if !q.held.Admit(n.costOf(q.request, length), q.request == nil) {
		q.turnAway(ErrBusy, "too many requests, or too many bytes, are in flight")
		return
	}
	n.rt.Active.Add(1)
	if q.unread = body == nil; !q.unread {
		var err error
		if q.body, err = body.Read(); err != nil {
			q.done()
			return
		}
	}
	n.workers.answer(q)
}

// addressed reports whether the question names the ledger as it is now. If it
// names a former one, a record still answers it, but the lack of a record proves
// nothing (spec R2). A shared ledger can be renewed at any moment, so this is asked
// after the ledger has answered.
func (q *question) addressed() bool { return q.ledger == q.session.node.ledger.ID() }

func (q *question) done() {
	n := q.session.node
	q.body = nil
	if q.reply != nil {
		q.reply.Release()
	}
	q.held.Release()
	n.rt.Active.Add(-1)
}

// turnAway refuses without looking in the ledger (spec R19).
func (q *question) turnAway(code Code, why string) {
	q.reject(protocol.Faultf(code, q.unlooked(), "%s", why))
}

// reject refuses a question that has no run of its own.
func (q *question) reject(f *protocol.Fault) {
	q.post(f)
	q.report(EventServed, f)
}

// unlooked is the ran of a refusal made with no knowledge of the record.
func (q *question) unlooked() Ran {
	if q.request != nil && q.request.Kind != protocol.KindKey {
		return RanNo
	}
	return RanUnknown
}

// answer runs on a worker. Questions about one record take turns at the
// ledger: the first enters the table of runs, and the others join its run or,
// if it makes none, go next.
func (q *question) answer() {
	defer q.done()
	s := q.session
	if q.request != nil && q.request.Op == core.OpJoin {
		if f := s.node.peers.ScreenJoin(s.link.Peer(), q.body); f != nil {
			f.Ran = q.unlooked()
			q.reject(f)
			return
		}
	}
	if !q.granted() {
		q.deny()
		return
	}
	if q.request != nil {
		q.fingerprint = protocol.NewFingerprint(q.request.Op, q.body)
		if q.request.Kind == protocol.KindKey {
			q.metaFingerprint = protocol.NewMetaFingerprint(q.id, q.request.Meta)
		}
	}
	for {
		r, first := s.node.runs.enter(q)
		switch {
		case first && q.request != nil && q.addressed():
			r.serve()
		case first:
			q.consult(r)
		case !r.join(q):
			continue
		}
		return
	}
}

func (q *question) granted() bool {
	if q.request == nil {
		return len(q.session.node.peers.GrantOf(q.session.link.Peer())) > 0
	}
	return !q.unread && q.mayCall(q.request.Op)
}

func (q *question) mayCall(op string) bool {
	return q.session.node.peers.MayCall(q.session.link.Peer(), op)
}

// deny refuses a peer that has no grant. It still learns that its key is unused.
func (q *question) deny() {
	n, key, ran := q.session.node, q.session.key(q.id), q.unlooked()
	if q.request != nil && ran == RanUnknown && n.runs.find(key) == nil {
		if record, err := n.ledger.Lookup(n.rt.Life, key); record == nil && err == nil && q.addressed() {
			ran = RanNo
		}
	}
	q.reject(q.denial(ran))
}

func (q *question) denial(ran Ran) *protocol.Fault {
	s := q.session
	switch {
	case len(s.node.peers.GrantOf(s.link.Peer())) == 0:
		return protocol.Faultf(ErrDenied, ran, "the peer has not allowed %s to call it", s.peer)
	case q.request == nil:
		return protocol.Faultf(ErrDenied, ran, "the peer no longer allows %s to call this request's operation", s.peer)
	}
	return protocol.Faultf(ErrDenied, ran, "the peer has not allowed %s to call %q", s.peer, q.request.Op)
}

func (q *question) duplicate() { q.report(EventDuplicate, nil) }

func (q *question) report(kind EventKind, f *protocol.Fault) {
	if n := q.session.node; q.request != nil && n.rt.Observed() {
		e := q.event(kind, core.LineageOf(q.request), f)
		n.rt.Emit(&e)
	}
}

func (q *question) event(kind EventKind, l core.Lineage, f *protocol.Fault) Event {
	e := Event{
		Kind: kind, Peer: q.session.peer, Op: q.request.Op, ID: q.id, Attempts: int(q.attempt),
		Span: l.Span, Parent: l.Parent, Start: q.arrived, Took: time.Since(q.arrived),
	}
	if f != nil {
		e.Err = &Error{Code: f.Code, Ran: f.Ran, Message: f.Message, Origin: f.Origin, Op: e.Op, ID: e.ID}
		e.Stray = f.Ran != RanYes && (q.session.node.ops.find(e.Op) == nil || e.Op == core.OpJoin || !q.mayCall(e.Op))
	}
	return e
}
