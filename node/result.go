package node

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/wilco-p2p/wilco/node/internal/core"
	"github.com/wilco-p2p/wilco/node/internal/outbox"
	"github.com/wilco-p2p/wilco/protocol"
)

// Query names a request that this node's identity made, in this process or another.
type Query struct {
	// ID names it, or else Op and Key do.
	ID      ID
	Op, Key string
	// Peer is the peer or group to ask, if it is neither a send nor a call under way here.
	Peer string
	// Wait asks for the request's end, however long that takes.
	Wait bool
}

const (
	reasonAsked = "the caller cancelled"
	sendPoll    = time.Second
	callPoll    = 100 * time.Millisecond
)

// Result says how far a request has come and, if it is over, gives its reply or
// its failure in the RequestStatus. The error is for a question that got no answer. It
// is an *Error whose Ran is unknown: not even ErrNotFound proves anything, since
// a peer forgets a plain call once its caller has the result.
//
// The outbox keeps a send's reply for 7 days, and its failure until Resolve
// dismisses it.
func (n *Node) Result(ctx context.Context, q Query) (RequestStatus, error) {
	return n.query(ctx, q, toFollow)
}

// Cancel stops a request, and reports on it as Result does. One that is running
// may go on for a while, or even succeed. A send's cancel is on disk when Cancel
// returns, and is delivered as the send would have been.
func (n *Node) Cancel(ctx context.Context, q Query) (RequestStatus, error) {
	return n.query(ctx, q, toCancel)
}

func (n *Node) query(ctx context.Context, q Query, p purpose) (RequestStatus, error) {
	f := n.find(ctx, &q, p)
	if f.err != nil {
		return RequestStatus{}, f.err
	}
	return f.status, nil
}

// find looks for the request in the outbox, among the node's calls, and at the peer.
func (n *Node) find(ctx context.Context, q *Query, p purpose) finding {
	var send sendStatus
	err := q.identify()
	if err == nil {
		send, err = n.querySend(ctx, q, p)
	}
	sent := err == nil
	switch {
	case sent && q.Key != "" && send.State == StateFailed && !send.Asking && send.Err.Ran != RanYes:
		return n.queryKeyOfSend(ctx, q, p, send)
	case sent:
		return finding{status: send.RequestStatus}
	case errors.Is(err, errNoOutbox), errors.Is(err, errNoSend), errors.Is(err, ErrDirHeld):
		if f, found := n.queryCall(ctx, *q, p); found {
			return f
		}
		if q.Peer != "" {
			return n.queryPeer(ctx, *q, p)
		}
		if !errors.Is(err, ErrDirHeld) {
			err = protocol.Faultf(ErrNotFound, RanUnknown, "this is not a send in the outbox; to ask after a call, name its peer")
		}
	}
	e := localError(ctx, err)
	e.Peer, e.Op, e.ID = q.Peer, q.Op, q.ID
	return finding{err: e}
}

// queryKeyOfSend asks after the key of a send that failed without running. A call
// may have used the key since, so only the peer can say that it has not run.
func (n *Node) queryKeyOfSend(ctx context.Context, q *Query, p purpose, send sendStatus) finding {
	q.Peer, q.Op = cmp.Or(q.Peer, send.Err.Peer), send.Op
	f, found := n.queryCall(ctx, *q, p)
	if !found {
		f = n.queryPeer(ctx, *q, p)
	}
	if f.err == nil {
		return f
	}
	switch {
	case f.absent && send.outdated != nil:
		send.Err = send.outdated // The peer has just looked, so the refusal's "no" holds again.
	case !f.absent && send.Err.Ran == RanNo:
		send.Err.Ran = RanUnknown
		send.Err.Message += "; this send started nothing, but the peer could not be asked whether its key has run since: " + string(f.err.Code)
	}
	return finding{status: send.RequestStatus}
}

// queryCall asks after a call that this node has under way, if it has. Its peer
// knows more while it holds the request, and the call itself otherwise.
func (n *Node) queryCall(ctx context.Context, q Query, p purpose) (f finding, found bool) {
	peer := q.Peer
	if to, err := n.resolve(peer); err == nil {
		peer = to.id
	}
	own := n.calls.find(q.ID, peer, p == toCancel)
	if own == nil {
		return finding{}, false
	}
	end, keyed := own.end, q.Key != ""
	for ; ; own = cmp.Or(n.calls.find(q.ID, peer, false), own) {
		q.Peer, q.Op = own.asking, own.status.Op
		if own.accepted || keyed {
			if f = n.queryPeer(ctx, q, p); f.err == nil {
				return f, true
			}
		}
		if !q.Wait && p != toCancel && !end.over() {
			own.status.State = StateQueued
			return finding{status: own.status}, true
		}
		select {
		case <-end.done:
			return finding{status: end.status}, true
		case <-time.After(callPoll):
		case <-ctx.Done():
			return finding{err: localError(ctx, ctx.Err())}, true
		}
	}
}

func (q *Query) identify() error {
	switch {
	case q.ID.IsZero() == (q.Key == ""):
		return protocol.Faultf(ErrBadRequest, RanUnknown, "name the request either by its ID, or by its operation and key")
	case q.Key == "":
		return nil
	}
	if err := protocol.CheckOp(q.Op); err != nil {
		return protocol.Faultf(ErrBadRequest, RanUnknown, "a key needs its operation: %v", err)
	}
	q.ID = protocol.KeyID(q.Op, q.Key)
	return nil
}

var errNoSend = errors.New("the outbox has no such send")

// querySend looks at a send until there is no more to wait for.
func (n *Node) querySend(ctx context.Context, q *Query, p purpose) (sendStatus, error) {
	var moment <-chan time.Time
	for {
		changed, stop := n.courier.watch(q.ID)
		s, next, err := n.lookAtSend(ctx, q, p)
		// A peer that has just been asked gets a moment: it may know that it never ran.
		asked := !n.cfg.CallOnly && (q.Wait && s.Asking || !q.Wait && p == toCancel && !s.Over())
		done := err != nil || !asked && (s.Over() || !q.Wait)
		switch {
		case !asked:
			moment = nil
		case moment == nil:
			moment = time.After(confirmWait)
		}
		if !done {
			select {
			case <-changed:
			case <-time.After(next):
			case <-moment:
				done = true
			case <-ctx.Done():
				done, err = true, ctx.Err()
			case <-n.courier.life.Done():
				done, err = true, errors.New(core.ErrNodeClosed.Message)
			}
		}
		if stop(); done {
			return s, err
		}
	}
}

// lookAtSend also says how soon the send may change unannounced: by its deadline,
// or in another process.
func (n *Node) lookAtSend(ctx context.Context, q *Query, p purpose) (s sendStatus, next time.Duration, err error) {
	var peer string
	if n.groups[q.Peer] != nil {
		return s, 0, errNoSend
	}
	if q.Peer != "" {
		to, err := n.resolve(q.Peer)
		if err != nil {
			return s, 0, protocol.Faultf(ErrBadRequest, RanUnknown, "%v", err)
		}
		peer = to.id
	}
	err = n.withOutbox(ctx, false, func(store *outbox.Store) error {
		e, err := store.Update(ctx, q.ID, func(e *outbox.Entry, now time.Time) error {
			if !e.Exists() || peer != "" && peer != e.Peer {
				return errNoSend
			}
			if p == toCancel {
				e.Stop(now, reasonAsked)
			}
			return nil
		})
		if err != nil {
			return err
		}
		s, next = n.courier.statusOf(store, &e), e.Deadline.Add(outbox.Leeway).Sub(store.Now())
		if n.cfg.CallOnly || e.Over() {
			next = sendPoll
		}
		if e.Succeeded() {
			s.Reply, err = store.Payload(&e)
		}
		return err
	})
	return s, next, err
}
