package node

import (
	"cmp"
	"context"
	"errors"
	"iter"
	"slices"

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
		held, err := n.inboundRequests(ctx)
		held = append(held, n.callsUnderWay()...)
		var cursor outbox.Cursor
		for last := false; err == nil && !last; {
			failures := cursor.InFailures()
			var page []RequestStatus
			page, err = n.outbox.Unfinished(ctx, &cursor, listPage)
			last = cursor.Done()
			if errors.Is(err, outbox.ErrNoOutbox) {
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
			yield(RequestStatus{}, outbox.LocalError(ctx, err))
		}
	}
}

func byUrgency(a, b RequestStatus) int {
	order := []State{StateInterrupted, StateFailed, StateRunning, StateQueued}
	return cmp.Or(cmp.Compare(slices.Index(order, a.State), slices.Index(order, b.State)), a.Since.Compare(b.Since))
}
