package node

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"github.com/wilco-p2p/wilco/dedup"
	"github.com/wilco-p2p/wilco/node/internal/outbox"
	"github.com/wilco-p2p/wilco/node/internal/receiver"
	"github.com/wilco-p2p/wilco/protocol"
)

// Decision is what a person, having checked a request's effect, makes of it.
type Decision string

// The first three are for an interrupted request on the node that received it.
// Its caller gets the outcome when it next asks, as a send does by itself.
const (
	// ResolveDone closes it as a success.
	ResolveDone Decision = "done"
	// ResolveFailed closes it as a failure that ran.
	ResolveFailed Decision = "failed"
	// ResolveRetry says that it had no effect, and releases it to run again. On the
	// sender, it gives a send that never ran a new deadline, and asks at once
	// after one that may have. That never starts a handler twice, with one
	// exception: if the send is from a copied outbox and has failed with
	// ErrNotFound, it says that the send had no effect, and sends it.
	ResolveRetry Decision = "retry"
	// ResolveDismiss takes a send that is over out of the outbox.
	ResolveDismiss Decision = "dismiss"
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
	found := false
	err := r.check(n.cfg.Limits.Body)
	if err == nil && r.Decision != ResolveDismiss {
		err = n.withLedger(ctx, func(ledger *dedup.Ledger) (err error) {
			found, err = n.resolveInbound(ctx, ledger, &r)
			return err
		})
	}
	if err == nil && !found {
		err = n.outbox.Resolve(ctx, r.ID, string(r.Decision))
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

func unsuitable(format string, args ...any) error {
	return protocol.Faultf(ErrBadRequest, RanUnknown, format, args...)
}

func (r *Resolution) check(maxReply int) error {
	switch {
	case !slices.Contains([]Decision{ResolveDone, ResolveFailed, ResolveRetry, ResolveDismiss}, r.Decision):
		return unsuitable("the decision is done, failed, retry or dismiss, not %q", r.Decision)
	case len(r.Reply) > 0 && r.Decision != ResolveDone, r.Message != "" && r.Decision != ResolveFailed:
		return unsuitable("a reply goes only with done, and a message only with failed")
	case len(r.Reply) > maxReply:
		return protocol.Faultf(ErrTooLarge, RanUnknown, "the reply has %d bytes, and the limit is %d", len(r.Reply), maxReply)
	}
	return nil
}

// outcome is nil for a release.
func (r *Resolution) outcome() *dedup.Outcome {
	switch r.Decision { //nolint:exhaustive // the others record nothing
	case ResolveDone:
		return &dedup.Outcome{Body: slices.Clone(r.Reply)}
	case ResolveFailed:
		return &dedup.Outcome{Fault: protocol.Faultf(ErrFailed, RanYes, "%s", cmp.Or(r.Message, "it was interrupted, and its operator closed it as failed"))}
	}
	return nil
}

func (n *Node) resolveInbound(ctx context.Context, ledger *dedup.Ledger, r *Resolution) (found bool, err error) {
	key := dedup.Key{ID: r.ID}
	if r.Caller != "" {
		from, err := n.peers.Resolve(r.Caller)
		if err != nil {
			return false, unsuitable("%v", err)
		}
		key.Caller = from.ID
	}
	return receiver.Resolve(ctx, ledger, key, r.outcome())
}
