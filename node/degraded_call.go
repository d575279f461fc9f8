package node

import (
	"context"

	"github.com/wilco-p2p/wilco/node/internal/core"
	"github.com/wilco-p2p/wilco/protocol"
)

// AcceptDegraded lets the call succeed with a degraded reply, and sets *mark to
// say whether it did. A handler that takes one has its own reply marked too.
//
// Without this option no fallback is used, and a reply that the peer marked is
// ErrInvalidReply, so nobody takes a degraded reply for a real one.
func AcceptDegraded(mark *Degraded) CallOption { return func(o *callOptions) { o.degraded = mark } }

// heedMark passes on the mark that a peer put on its reply.
func (f *finish) heedMark(ctx context.Context) {
	c := f.call
	switch d := DegradedOf(c.result.Meta); {
	case d.Kind == "":
	case c.degraded != nil:
		c.accept(ctx, d)
	default:
		f.err = c.errorOf(protocol.Faultf(ErrInvalidReply, RanYes, "the reply is degraded (%v), and the call does not accept that", d), RanYes)
		f.err.Partial, f.reply = f.reply, nil
	}
}

// accept tells the application, and the parent's caller, of a degraded reply.
func (c *call) accept(ctx context.Context, d Degraded) {
	if *c.degraded = d; c.info != nil {
		c.info.Degraded = d
	}
	if parent := core.ParentOf(ctx); parent != nil {
		parent.MarkDegraded(d)
	}
}
