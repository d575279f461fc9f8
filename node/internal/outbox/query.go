package outbox

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/wilco-p2p/wilco/node/internal/caller"
	"github.com/wilco-p2p/wilco/node/internal/caller/fsm"
	"github.com/wilco-p2p/wilco/node/internal/core"
	"github.com/wilco-p2p/wilco/node/internal/home"
	"github.com/wilco-p2p/wilco/protocol"
)

// sendPoll is how often a send is read whose changes nobody announces.
const sendPoll = time.Second

// Query reports on a request and, if p is fsm.Cancel, cancels it. Its error is a *core.Error.
func (d *Dispatcher) Query(ctx context.Context, q caller.Query, p fsm.Purpose) (core.RequestStatus, error) {
	f := d.find(ctx, &q, p)
	if f.Err != nil {
		return core.RequestStatus{}, f.Err
	}
	return f.Status, nil
}

// find looks for the request in the outbox, among the node's calls, and at the peer.
func (d *Dispatcher) find(ctx context.Context, q *caller.Query, p fsm.Purpose) caller.Answer {
	var send sendStatus
	err := q.Identify()
	if err == nil {
		send, err = d.querySend(ctx, q, p)
	}
	sent := err == nil
	switch {
	case sent && q.Key != "" && send.State == core.StateFailed && !send.Asking && send.Err.Ran != protocol.RanYes:
		return d.queryKeyOfSend(ctx, q, p, send)
	case sent:
		return caller.Answer{Status: send.RequestStatus}
	case errors.Is(err, ErrNoOutbox), errors.Is(err, ErrNoSend), errors.Is(err, home.ErrHeld):
		if f, found := d.cfg.Caller.QueryCall(ctx, *q, p); found {
			return f
		}
		if q.Peer != "" {
			return d.cfg.Caller.QueryPeer(ctx, *q, p)
		}
		if !errors.Is(err, home.ErrHeld) {
			err = protocol.Faultf(protocol.NotFound, protocol.RanUnknown, "this is not a send in the outbox; to ask after a call, name its peer")
		}
	}
	e := LocalError(ctx, err)
	e.Peer, e.Op, e.ID = q.Peer, q.Op, q.ID
	return caller.Answer{Err: e}
}

// queryKeyOfSend asks about the key of a send that failed without running. A call
// may have used the key since, so only the peer can say that it has not run.
func (d *Dispatcher) queryKeyOfSend(ctx context.Context, q *caller.Query, p fsm.Purpose, send sendStatus) caller.Answer {
	q.Peer, q.Op = cmp.Or(q.Peer, send.Err.Peer), send.Op
	f, found := d.cfg.Caller.QueryCall(ctx, *q, p)
	if !found {
		f = d.cfg.Caller.QueryPeer(ctx, *q, p)
	}
	if f.Err == nil {
		return f
	}
	switch {
	case f.Absent && send.outdated != nil:
		send.Err = send.outdated // The peer has just looked, so the refusal's "no" holds again.
	case !f.Absent && send.Err.Ran == protocol.RanNo:
		send.Err.Ran = protocol.RanUnknown
		send.Err.Message += "; this send started nothing, but the peer could not be asked whether its key has run since: " + string(f.Err.Code)
	}
	return caller.Answer{Status: send.RequestStatus}
}

// ErrNoSend means that an ID is not that of a send in the outbox.
var ErrNoSend = errors.New("the outbox has no such send")

// querySend looks at a send until there is no more to wait for.
func (d *Dispatcher) querySend(ctx context.Context, q *caller.Query, p fsm.Purpose) (sendStatus, error) {
	var moment <-chan time.Time
	for {
		changed, stop := d.watch(q.ID)
		s, next, err := d.lookAtSend(ctx, q, p)
		// A peer that has just been asked gets a moment: it may know that it never ran.
		asked := !d.cfg.CallOnly && (q.Wait && s.Asking || !q.Wait && p == fsm.Cancel && !s.Over())
		done := err != nil || !asked && (s.Over() || !q.Wait)
		switch {
		case !asked:
			moment = nil
		case moment == nil:
			moment = time.After(caller.ConfirmWait)
		}
		if !done {
			select {
			case <-changed:
			case <-time.After(next):
			case <-moment:
				done = true
			case <-ctx.Done():
				done, err = true, ctx.Err()
			case <-d.life.Done():
				done, err = true, errStopped
			}
		}
		if stop(); done {
			return s, err
		}
	}
}

// lookAtSend also says how soon the send may change unannounced: by its deadline,
// or in another process.
func (d *Dispatcher) lookAtSend(ctx context.Context, q *caller.Query, p fsm.Purpose) (s sendStatus, next time.Duration, err error) {
	var peer string
	if d.cfg.Caller.IsGroup(q.Peer) {
		return s, 0, ErrNoSend
	}
	if q.Peer != "" {
		to, err := d.cfg.Caller.Resolve(q.Peer)
		if err != nil {
			return s, 0, protocol.Faultf(protocol.BadRequest, protocol.RanUnknown, "%v", err)
		}
		peer = to.ID
	}
	err = d.withStore(ctx, false, func(store *Store) error {
		e, err := store.Update(ctx, q.ID, func(e *Entry, now time.Time) error {
			if !e.Exists() || peer != "" && peer != e.Peer {
				return ErrNoSend
			}
			if p == fsm.Cancel {
				e.Stop(now, caller.ReasonAsked)
			}
			return nil
		})
		if err != nil {
			return err
		}
		s, next = d.statusOf(store, &e), e.Deadline.Add(Leeway).Sub(store.Now())
		if d.cfg.CallOnly || e.Over() {
			next = sendPoll
		}
		if e.Succeeded() {
			s.Reply, err = store.Payload(&e)
		}
		return err
	})
	return s, next, err
}
