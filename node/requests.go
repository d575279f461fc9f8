package node

import (
	"context"
	"iter"
	"slices"

	"github.com/wilco-p2p/wilco/dedup"
	"github.com/wilco-p2p/wilco/node/internal/core"
	"github.com/wilco-p2p/wilco/node/internal/outbox"
)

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
	slices.SortFunc(list, core.ByUrgency)
	return list, nil
}

// AllRequests yields what Requests lists, reading the outbox a page at a time.
// Those that need a person still come first, but the rest of the order holds
// only within a page. A send that ends meanwhile may be left out. An error is an
// *Error, and is the last thing yielded.
func (n *Node) AllRequests(ctx context.Context) iter.Seq2[RequestStatus, error] {
	return func(yield func(RequestStatus, error) bool) {
		var records []dedup.Record
		err := n.withLedger(ctx, func(ledger *dedup.Ledger) (err error) {
			records, err = ledger.Unfinished(ctx)
			return err
		})
		if err == nil {
			err = n.outbox.List(ctx, append(n.receiver.Requests(records), n.caller.UnderWay()...), yield)
		}
		if err != nil {
			yield(RequestStatus{}, outbox.LocalError(ctx, err))
		}
	}
}
