package node

import (
	"context"
	"errors"

	"github.com/wilco-p2p/wilco/dedup"
	"github.com/wilco-p2p/wilco/node/internal/core"
	"github.com/wilco-p2p/wilco/node/internal/outbox"
	"github.com/wilco-p2p/wilco/node/internal/peers"
	"github.com/wilco-p2p/wilco/node/internal/receiver"
	"github.com/wilco-p2p/wilco/protocol"
)

// Decision is what a person, having checked a request's effect, makes of it.
type Decision = core.Decision

// The first three are for an interrupted request on the node that received it.
// Its caller gets the outcome when it next asks, as a send does by itself.
const (
	// ResolveDone closes it as a success.
	ResolveDone = core.ResolveDone
	// ResolveFailed closes it as a failure that ran.
	ResolveFailed = core.ResolveFailed
	// ResolveRetry says that it had no effect, and releases it to run again. On the
	// sender, it gives a send that never ran a new deadline, and asks at once
	// after one that may have. That never starts a handler twice, with one
	// exception: if the send is from a copied outbox and has failed with
	// ErrNotFound, it says that the send had no effect, and sends it.
	ResolveRetry = core.ResolveRetry
	// ResolveDismiss takes a send that is over out of the outbox.
	ResolveDismiss = core.ResolveDismiss
)

// Resolution is a Decision on one request.
type Resolution struct {
	ID       ID
	Decision Decision
	// Caller is needed only if several callers' requests have this ID, as with a key.
	Caller string
	// Reply goes with ResolveDone, and Message with ResolveFailed.
	Reply   []byte
	Message string
}

// Resolve records a decision, durably. Its error matches ErrNotFound if no
// request with this ID awaits one, and ErrBadRequest if this one does not suit it.
func (n *Node) Resolve(ctx context.Context, r Resolution) error {
	found, decided := false, core.Resolution(r)
	err := decided.Check(n.cfg.Limits.Body)
	if err == nil && r.Decision != ResolveDismiss {
		err = n.withLedger(ctx, func(ledger *dedup.Ledger) (err error) {
			var from peers.Target
			if r.Caller != "" {
				if from, err = n.peers.Resolve(r.Caller); err != nil {
					return core.Unsuitable("%v", err)
				}
			}
			found, err = receiver.Resolve(ctx, ledger, dedup.Key{Caller: from.ID, ID: r.ID}, decided.Outcome())
			return err
		})
	}
	if err == nil && !found {
		err = n.outbox.Resolve(ctx, r.ID, r.Decision)
	}
	if errors.Is(err, outbox.ErrNoOutbox) || errors.Is(err, outbox.ErrNoSend) || errors.Is(err, dedup.ErrNotInterrupted) {
		err = protocol.Faultf(ErrNotFound, RanUnknown, "%v is neither an interrupted request to this node nor a send from it", r.ID)
		if r.Decision == ResolveDismiss {
			err = protocol.Faultf(ErrNotFound, RanUnknown, "%v is not a send from this node, and only a send can be dismissed", r.ID)
		}
	}
	if err != nil {
		return outbox.LocalError(ctx, err)
	}
	return nil
}
