package node

import (
	"cmp"
	"context"
	"errors"
	"math"
	"slices"

	"github.com/wilco-p2p/wilco/dedup"
	"github.com/wilco-p2p/wilco/node/internal/outbox"
)

// Requests lists what is unfinished, in both directions: requests that are
// queued, running or interrupted, and sends that have failed. Those that need a
// person come first, and then the oldest. A limit of 0 lists all.
func (n *Node) Requests(ctx context.Context, limit int) ([]RequestStatus, error) {
	if limit <= 0 {
		limit = math.MaxInt
	}
	list, err := n.inbound(ctx)
	if err != nil {
		return nil, localError(ctx, err)
	}
	n.calls.each(func(c *call) {
		list = append(list, RequestStatus{
			ID: c.request.ID, Direction: Outbound, Peer: c.listing.peer, Op: c.request.Op, State: c.box.state(), Since: c.wallStart,
		})
	})
	err = n.withOutbox(ctx, false, func(store *outbox.Store) error {
		entries, err := store.Unfinished(ctx, limit)
		for i := range entries {
			list = append(list, n.courier.statusOf(store, &entries[i]))
		}
		return err
	})
	if err != nil && !errors.Is(err, errNoOutbox) {
		return nil, localError(ctx, err)
	}
	urgency := map[State]int{StateInterrupted: 0, StateFailed: 1, StateRunning: 2, StateQueued: 3}
	slices.SortFunc(list, func(a, b RequestStatus) int {
		return cmp.Or(cmp.Compare(urgency[a.State], urgency[b.State]), a.Since.Compare(b.Since))
	})
	return list[:min(len(list), limit)], nil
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
