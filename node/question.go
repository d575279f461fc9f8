package node

import (
	"context"
	"time"

	"github.com/wilco-p2p/wilco/dedup"
	"github.com/wilco-p2p/wilco/protocol"
	"github.com/wilco-p2p/wilco/transport"
)

// question is a REQUEST, ATTACH or CANCEL on its way to being answered.
type question struct {
	follower
	// At most one of these is set; with neither it is an ATTACH.
	request *protocol.Request
	cancel  *protocol.Cancel

	body        []byte
	fingerprint protocol.Fingerprint
	arrived     time.Time
	cost        int
	unread      bool      // the body was discarded
	behind      *question // in the workers' queue
}

func (s *session) key(id ID) dedup.Key { return dedup.Key{Caller: s.peer, ID: id} }

func (s *session) onRequest(f *protocol.Request, body *transport.Body) {
	q := &question{follower: follower{session: s, asker: asker{f.ID, f.Asker}, attempt: f.Attempt}, request: f, arrived: time.Now()}
	if !s.link.Fresh(f.Stamp) {
		q.turnAway(ErrStale, "the request was too long on its way")
		return
	}
	if !q.mayCall(f.Op) || f.Op == opJoin && !s.node.door.hears(body.Len()) {
		body = nil // it will be denied, so its body is never held
	}
	q.admit(f.Ledger, body)
}

func (s *session) onAttach(f *protocol.Attach) {
	q := &question{follower: follower{session: s, asker: asker{f.ID, f.Asker}, run: f.Run, next: f.Next}}
	q.admit(f.Ledger, nil)
}

func (s *session) onCancel(f *protocol.Cancel) {
	q := &question{follower: follower{session: s, asker: asker{f.ID, f.Asker}, resultOnly: true}, cancel: f}
	q.admit(f.Ledger, nil)
}

// admit makes the checks that come before any allocation, and hands the
// question to a worker. It runs on the link's reader.
func (q *question) admit(ledger ID, body *transport.Body) {
	s, n := q.session, q.session.node
	if n.ledger == nil || ledger != n.ledger.ID() {
		q.post(protocol.Faultf(ErrLedgerChanged, RanUnknown, "this node does not have the ledger to which the request was first sent"))
		return
	}
	if q.cost = questionCost; body != nil {
		q.cost += body.Len()
	}
	if !n.inFlight.add(s.peer, q.cost, q.request == nil, &n.cfg.Limits) {
		q.turnAway(ErrBusy, "too many requests, or too many bytes, are in flight")
		return
	}
	n.active.Add(1)
	if q.unread = body == nil; !q.unread {
		var err error
		if q.body, err = body.Read(); err != nil {
			q.done()
			return
		}
	}
	n.workers.answer(q)
}

func (q *question) done() {
	n := q.session.node
	q.body = nil
	n.inFlight.remove(q.session.peer, q.cost)
	n.active.Add(-1)
}

// turnAway refuses without looking in the ledger (spec R19).
func (q *question) turnAway(code Code, why string) {
	f := protocol.Faultf(code, q.unlooked(), "%s", why)
	q.post(f)
	q.refused(f)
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
	if !q.granted() {
		q.deny()
		return
	}
	if q.request != nil {
		if q.request.Op == opJoin && !s.node.door.admits(q) {
			return
		}
		q.fingerprint = protocol.NewFingerprint(q.request.Op, q.body)
	}
	for {
		r, first := s.node.runs.enter(q)
		switch {
		case first && q.request != nil:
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
		return len(q.session.node.peers.grant(q.session.link.Peer())) > 0
	}
	return !q.unread && q.mayCall(q.request.Op)
}

func (q *question) mayCall(op string) bool {
	return q.session.node.peers.mayCall(q.session.link.Peer(), op)
}

// deny refuses a peer that has no grant. It still learns that its key is unused.
func (q *question) deny() {
	n, key, ran := q.session.node, q.session.key(q.id), q.unlooked()
	if q.request != nil && ran == RanUnknown && n.runs.find(key) == nil {
		if record, err := n.ledger.Lookup(n.life, key); record == nil && err == nil {
			ran = RanNo
		}
	}
	f := protocol.Faultf(ErrDenied, ran, "the peer has not allowed %s to call it", key.Caller)
	if q.request != nil && len(n.peers.grant(q.session.link.Peer())) > 0 {
		f = protocol.Faultf(ErrDenied, ran, "the peer has not allowed %s to call %q", key.Caller, q.request.Op)
	}
	q.post(f)
	q.refused(f)
}

// consult answers an ATTACH or CANCEL for which this process has no run.
func (q *question) consult(turn *run) {
	n := q.session.node
	var record *dedup.Record
	var err error
	if q.cancel != nil {
		record, err = n.ledger.Cancel(n.life, turn.key, q.cancel)
	} else {
		record, err = n.ledger.Lookup(n.life, turn.key)
	}
	turn.vacate()
	if err != nil {
		q.post(n.ledgerFault(err, RanUnknown))
		return
	}
	q.replay(record)
}

// replay answers from a record, which may be nil.
func (q *question) replay(record *dedup.Record) {
	switch {
	case record == nil:
		q.post(protocol.Faultf(ErrNotFound, RanNo, "the peer has no record of this request: it never arrived, or has been forgotten"))
	case q.request != nil && record.Conflicts(q.fingerprint):
		q.conflict()
	case record.Op != "" && !q.mayCall(record.Op):
		q.deny()
	case record.Rerunnable():
		q.post(errSendAgain)
	case record.State == dedup.Running:
		q.awaitReplica()
	case !q.hold(int(record.Size())):
		q.post(protocol.Faultf(ErrBusy, RanUnknown, "the reply is ready, but too many bytes are in flight"))
	default:
		q.duplicate()
		q.finish(record.Answer(), true)
	}
}

// hold counts a record as in flight, because the question may keep a copy of it
// for as long as the link is slow. It reports whether there is room.
func (q *question) hold(size int) bool {
	if n := q.session.node; size > questionCost {
		if !n.inFlight.grow(q.session.peer, size, &n.cfg.Limits) {
			return false
		}
		q.cost += size
	}
	return true
}

func (q *question) conflict() {
	f := protocol.Faultf(ErrConflict, RanNo, "this key or ID was already used with another operation or body")
	q.post(f)
	q.refused(f)
}

// awaitReplica follows a run in another process that shares the ledger, for as
// long as this link and node are there to deliver its result.
func (q *question) awaitReplica() {
	n := q.session.node
	q.accepted(false)
	ctx, stop := context.WithCancel(n.life)
	defer stop()
	go func() {
		defer stop()
		select {
		case <-ctx.Done():
		case <-q.session.link.Done():
		case <-n.drained:
		}
	}()
	record, err := n.ledger.Wait(ctx, q.session.key(q.id))
	if err != nil || record == nil {
		q.post(errAskAgain)
		return
	}
	q.replay(record)
}

// errAskAgain answers for a record that changed hands during the question.
var errAskAgain = protocol.Faultf(ErrBusy, RanUnknown, "another replica has this request; ask again")

// errSendAgain answers for a run that was cut short and may start again.
var errSendAgain = protocol.Faultf(ErrNotFound, RanUnknown, "this request was cut short; it runs again if it is sent again")

// refused reports a REQUEST that was turned away before it had a run.
func (q *question) refused(f *protocol.Fault) { q.report(EventServed, f) }

func (q *question) duplicate() { q.report(EventDuplicate, nil) }

func (q *question) report(kind EventKind, f *protocol.Fault) {
	if n := q.session.node; q.request != nil && n.observed() {
		e := q.event(kind, lineageOf(q.request), f)
		n.emit(&e)
	}
}

func (q *question) event(kind EventKind, l lineage, f *protocol.Fault) Event {
	e := Event{
		Kind: kind, Peer: q.session.peer, Op: q.request.Op, ID: q.id, Attempts: int(q.attempt),
		Span: l.span, Parent: l.parent, Start: q.arrived, Took: time.Since(q.arrived),
	}
	if f != nil {
		e.Err = &Error{Code: f.Code, Ran: f.Ran, Message: f.Message, Origin: f.Origin, Op: e.Op, ID: e.ID}
		e.Stray = f.Ran != RanYes && (q.session.node.ops.find(e.Op) == nil || e.Op == opJoin || !q.mayCall(e.Op))
	}
	return e
}
