package outbox

import (
	"context"
	"errors"
	"slices"

	"github.com/wilco-p2p/wilco/node/internal/core"
	"github.com/wilco-p2p/wilco/protocol"
)

// sendStatus is what the outbox knows of a send.
type sendStatus struct {
	core.RequestStatus
	// outdated is Err as it was stored, with a ran of no that holds only if the
	// peer still has no record of the key.
	outdated *core.Error
}

// statusOf leaves out the reply.
func (d *Dispatcher) statusOf(store *Store, e *Entry) (s sendStatus) {
	s.RequestStatus = core.RequestStatus{
		ID: e.ID, Direction: core.Outboxed, Peer: e.Peer, Op: e.Op, State: core.StateQueued,
		Since: store.Wall(e.Created), Deadline: store.Wall(e.Deadline), Meta: e.ReplyMeta,
	}
	switch f := e.Fault; {
	case e.Succeeded():
		s.State = core.StateDone
	case f != nil:
		s.Asking = e.Queued()
		core.Fail(&s.RequestStatus, &core.Error{
			Code: f.Code, Ran: f.Ran, Message: f.Message, Origin: f.Origin,
			Peer: e.Address, Op: e.Op, ID: e.ID, Attempts: e.Attempts,
		})
		if e.Kind == protocol.KindKey && e.Attempts == 0 && !e.AskOnly {
			s.Err.Message += "; this send sent nothing, but an earlier request with its key may have run"
		} else if e.Outdated(store.Now()) {
			s.outdated = new(*s.Err)
			s.Err.Ran = protocol.RanUnknown
			s.Err.Message += "; this send started nothing, but a later request with its key may have run"
		}
	default:
		d.mu.Lock()
		defer d.mu.Unlock()
		if f := d.deliveries[e.Seq]; f != nil && f.state != "" {
			s.State, s.Err = f.state, f.lastError
		}
		if s.Err != nil && s.Err.Ran == protocol.RanNo && e.Kind == protocol.KindKey {
			s.Err = new(*s.Err)
			s.Err.Ran = protocol.RanUnknown // The refusal came before the present wait.
		}
	}
	return s
}

// listPage is how many sends a listing holds in memory.
const listPage = 1024

// List yields the sends that have not succeeded, among the node's other requests.
// Those that need a person come first.
func (d *Dispatcher) List(ctx context.Context, others []core.RequestStatus, yield func(core.RequestStatus, error) bool) error {
	var cursor Cursor
	for last := false; !last; {
		failures := cursor.InFailures()
		page, err := d.readPage(ctx, &cursor)
		last = cursor.Done()
		if errors.Is(err, ErrNoOutbox) {
			failures, last = false, true
		} else if err != nil {
			return err
		}
		// What is under way waits until the outbox has no more failures.
		page, others = append(page, others...), nil
		slices.SortFunc(page, core.ByUrgency)
		for _, s := range page {
			if failures && !s.Over() {
				others = append(others, s)
			} else if !yield(s, nil) {
				return nil
			}
		}
	}
	return nil
}

// readPage reads some of the sends that have not succeeded.
// A call-only node gives the directory back between pages, so a slow reader keeps nobody out.
func (d *Dispatcher) readPage(ctx context.Context, cursor *Cursor) (page []core.RequestStatus, err error) {
	err = d.withStore(ctx, false, func(store *Store) error {
		entries, err := store.Unfinished(ctx, cursor, listPage)
		for i := range entries {
			page = append(page, d.statusOf(store, &entries[i]).RequestStatus)
		}
		return err
	})
	return page, err
}

// Stats are zero unless the store is open.
func (d *Dispatcher) Stats() (stats Stats) {
	d.openMu.Lock() // keeps the store from closing
	defer d.openMu.Unlock()
	if d.store != nil && d.life.Err() == nil {
		stats, _ = d.store.Stats() // an outbox that cannot be read says so to those who use it
	}
	return stats
}
