package node

import (
	"cmp"
	"context"
	"errors"
	"iter"
	"slices"

	"github.com/wilco-p2p/wilco/dedup"
	"github.com/wilco-p2p/wilco/node/internal/outbox"
)

// listPage is how many sends a listing holds in memory.
const listPage = 1024

// Requests lists what is unfinished, in both directions: requests that are
// queued, running or interrupted, and sends that have failed. Those that need a
// person come first, and then the oldest. A limit of 0 lists all, which
// AllRequests does in less memory.
func (n *Node) Requests(ctx context.Context, limit int) ([]RequestStatus, error) {
	var list []RequestStatus
	for s, err := range n.AllRequests(ctx) {
		if err != nil {
			return nil, err
		}
		if list = append(list, s); len(list) == limit {
			break
		}
	}
	slices.SortFunc(list, byUrgency)
	return list, nil
}

// AllRequests yields what Requests lists, reading the outbox a page at a time.
// Those that need a person still come first, but the rest of the order holds
// only within a page. A send that ends meanwhile may be left out. An error is an
// *Error, and is the last thing yielded.
func (n *Node) AllRequests(ctx context.Context) iter.Seq2[RequestStatus, error] {
	return func(yield func(RequestStatus, error) bool) {
		held, err := n.requestsInMemory(ctx)
		var cursor outbox.Cursor
		for last := false; err == nil && !last; {
			failures := cursor.InFailures()
			var page []RequestStatus
			page, err = n.nextSends(ctx, &cursor)
			last = cursor.Done()
			if errors.Is(err, errNoOutbox) {
				failures, last, err = false, true, nil
			}
			// What is under way waits until the outbox has no more failures.
			page, held = append(page, held...), nil
			slices.SortFunc(page, byUrgency)
			for _, s := range page {
				if failures && !s.Over() {
					held = append(held, s)
				} else if err == nil && !yield(s, nil) {
					return
				}
			}
		}
		if err != nil {
			yield(RequestStatus{}, localError(ctx, err))
		}
	}
}

func byUrgency(a, b RequestStatus) int {
	order := []State{StateInterrupted, StateFailed, StateRunning, StateQueued}
	return cmp.Or(cmp.Compare(slices.Index(order, a.State), slices.Index(order, b.State)), a.Since.Compare(b.Since))
}

// nextSends reads a page of the outbox. A call-only node gives the directory back
// between pages, so a slow reader keeps nobody out.
func (n *Node) nextSends(ctx context.Context, cursor *outbox.Cursor) (page []RequestStatus, err error) {
	err = n.withOutbox(ctx, false, func(store *outbox.Store) error {
		entries, err := store.Unfinished(ctx, cursor, listPage)
		for i := range entries {
			page = append(page, n.courier.statusOf(store, &entries[i]))
		}
		return err
	})
	return page, err
}

// requestsInMemory is all that is unfinished but the sends.
func (n *Node) requestsInMemory(ctx context.Context) ([]RequestStatus, error) {
	list, err := n.inbound(ctx)
	n.calls.each(func(c *call) {
		list = append(list, RequestStatus{
			ID: c.request.ID, Direction: Outbound, Peer: c.listing.peer, Op: c.request.Op, State: c.box.state(), Since: c.wallStart,
		})
	})
	return list, err
}

// inbound is this process's runs, and what else the ledger has unfinished.
func (n *Node) inbound(ctx context.Context) (list []RequestStatus, err error) {
	var records []dedup.Record
	err = n.withLedger(ctx, func(ledger *dedup.Ledger) (err error) {
		records, err = ledger.Unfinished(ctx)
		return err
	})
	here := map[dedup.Key]bool{}
	for _, r := range n.runs.all() {
		if s, ok := r.status(); ok {
			list, here[r.key] = append(list, s), true
		}
	}
	for _, r := range records {
		if here[r.Key] {
			continue
		}
		s := RequestStatus{ID: r.ID, Direction: Inbound, Peer: r.Caller, Op: r.Op, State: StateRunning, Since: r.Started}
		if r.State == dedup.Interrupted {
			why := "this node stopped while it was running"
			if r.Rerunnable() {
				why += "; it runs again if its caller asks"
			}
			s.fail(&Error{Code: ErrInterrupted, Ran: RanUnknown, Message: why, Op: r.Op, ID: r.ID})
		}
		list = append(list, s)
	}
	return list, err
}

func (r *run) status() (RequestStatus, bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.stage != queued && r.stage != started {
		return RequestStatus{}, false
	}
	wall := r.node.cfg.Env.Wall
	s := RequestStatus{
		ID: r.key.ID, Direction: Inbound, Peer: r.key.Caller, Op: r.request.Op, State: StateQueued,
		Since: wall(r.arrived), Deadline: wall(r.deadline),
	}
	if r.stage == started {
		s.State = StateRunning
	}
	return s, true
}

// withLedger passes the ledger, if there is one, to use. A call-only node
// borrows its directory's.
func (n *Node) withLedger(ctx context.Context, use func(*dedup.Ledger) error) error {
	switch {
	case n.ledger != nil:
		return use(n.ledger)
	case n.cfg.Dir == "":
		return nil
	}
	return n.cfg.borrow(ctx, func() error {
		if !n.cfg.has(ledgerDir) {
			return nil
		}
		ledger, err := n.cfg.openLedger()
		if err != nil {
			return err
		}
		return errors.Join(use(ledger), ledger.Close())
	})
}
