package node

import (
	"context"
	"fmt"
	"time"

	"github.com/wilco-p2p/wilco/node/internal/core"
	"github.com/wilco-p2p/wilco/node/internal/outbox"
	"github.com/wilco-p2p/wilco/protocol"
)

// sendStatus is what the outbox knows of a send.
type sendStatus struct {
	RequestStatus
	// outdated is Err as it was stored, with a ran of no that holds only if the
	// peer still has no record of the key.
	outdated *Error
}

// statusOf leaves out the reply.
func (o *courier) statusOf(store *outbox.Store, e *outbox.Entry) (s sendStatus) {
	s.RequestStatus = RequestStatus{
		ID: e.ID, Direction: Outboxed, Peer: e.Peer, Op: e.Op, State: StateQueued,
		Since: store.Wall(e.Created), Deadline: store.Wall(e.Deadline), Meta: e.ReplyMeta,
	}
	switch f := e.Fault; {
	case e.Succeeded():
		s.State = StateDone
	case f != nil:
		s.Asking = e.Queued()
		core.Fail(&s.RequestStatus, &Error{
			Code: f.Code, Ran: f.Ran, Message: f.Message, Origin: f.Origin,
			Peer: e.Address, Op: e.Op, ID: e.ID, Attempts: e.Attempts,
		})
		if e.Kind == protocol.KindKey && e.Attempts == 0 && !e.AskOnly {
			s.Err.Message += "; this send sent nothing, but an earlier request with its key may have run"
		} else if e.Outdated(store.Now()) {
			s.outdated = new(*s.Err)
			s.Err.Ran = RanUnknown
			s.Err.Message += "; this send started nothing, but a later request with its key may have run"
		}
	default:
		o.mu.Lock()
		defer o.mu.Unlock()
		if f := o.flights[e.Seq]; f != nil && f.state != "" {
			s.State, s.Err = f.state, f.setback
		}
		if s.Err != nil && s.Err.Ran == RanNo && e.Kind == protocol.KindKey {
			s.Err = new(*s.Err)
			s.Err.Ran = RanUnknown // The refusal came before the present wait.
		}
	}
	return s
}

// nextSends reads a page of the outbox. A call-only node gives the directory back
// between pages, so a slow reader keeps nobody out.
func (n *Node) nextSends(ctx context.Context, cursor *outbox.Cursor) (page []RequestStatus, err error) {
	err = n.withOutbox(ctx, false, func(store *outbox.Store) error {
		entries, err := store.Unfinished(ctx, cursor, listPage)
		for i := range entries {
			page = append(page, n.courier.statusOf(store, &entries[i]).RequestStatus)
		}
		return err
	})
	return page, err
}

func (r *Resolution) applyToSend(e *outbox.Entry, now time.Time) error {
	send := fmt.Sprintf("the send %v", e.ID)
	switch {
	case !e.Exists():
		return errNoSend
	case !e.Over():
		return unsuitable("%s is still under way; wait for it, or cancel it", send)
	case r.Decision == ResolveDismiss:
		e.Remove()
	case r.Decision != ResolveRetry:
		return unsuitable("only its receiver, %s, can close %s as %s; here it can be retried or dismissed", e.Peer, send, r.Decision)
	case e.NeverRan() && e.Open:
		return unsuitable("%s never ran, and its peer has promised that it never will; make a new send", send)
	case e.NeverRan(), e.Untraced():
		e.Restart(now)
	case e.Succeeded() || e.Fault.Ran == RanYes && e.Fault.Code != ErrInterrupted && !e.Queued():
		return unsuitable("%s has run; to run it again, make a new send", send)
	default:
		e.Queue()
	}
	return nil
}

func (o *courier) stats() (stats outbox.Stats) {
	o.openMu.Lock() // keeps the store from closing
	defer o.openMu.Unlock()
	if o.store != nil && o.life.Err() == nil {
		stats, _ = o.store.Stats() // an outbox that cannot be read says so to those who use it
	}
	return stats
}
