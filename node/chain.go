package node

import (
	"context"
	"slices"
	"time"

	"go.opentelemetry.io/otel/trace"

	"github.com/wilco-p2p/wilco/node/internal/core"
	"github.com/wilco-p2p/wilco/protocol"
)

// maxReserve caps the fifth of its time that a parent keeps back from a child.
const maxReserve = 30 * time.Second

// inherit takes the call's deadline, hops and trace from ctx, and from the run
// whose handler is making it (spec H1 to H5).
func (c *call) inherit(ctx context.Context, parent core.Parent) *protocol.Fault {
	c.lineage.Descend(trace.SpanContextFromContext(ctx), &c.request)
	c.request.Hops = uint64(c.node.cfg.Limits.Hops)
	deadline, bounded := ctx.Deadline()
	if parent != nil {
		a := parent.Ancestry()
		c.request.Hops, c.request.Path = a.Hops-1, append(slices.Clip(a.Path), a.Token)
		// A context that outlasts the parent was detached from it on purpose.
		if bounded && !deadline.After(a.Deadline) {
			left := a.Deadline.Sub(c.start)
			deadline = core.Earlier(deadline, a.Deadline.Add(-min(left/5, maxReserve)))
		}
	}
	if bounded {
		c.deadline = core.Earlier(deadline, c.start.Add(protocol.MaxTimeout))
	}
	if c.request.Hops == 0 {
		return protocol.Faultf(ErrHopLimit, RanNo, "the chain of calls has reached its limit of hops; look for a loop")
	}
	return nil
}

// occupy waits for a slot in the call's outbound pool, and returns what frees it.
func (c *call) occupy(ctx context.Context, p *core.Pool) (release func(), _ *protocol.Fault) {
	if !p.TryAcquire() {
		// Those on whose behalf this node is calling take turns.
		var client string
		if parent := core.ParentOf(ctx); parent != nil {
			client = parent.Ancestry().Key.Caller
		}
		place, err := p.Enqueue(client, c.node.pools.Ancestors(c.request.Path, p), c.deadline)
		if err == nil {
			ctx, cancel := context.WithDeadline(ctx, c.deadline)
			defer cancel()
			if err = place.Wait(ctx); err != nil && ctx.Err() != nil {
				f := core.ContextFault(ctx)
				return nil, protocol.Faultf(f.Code, RanNo, "%s while the call waited in this node's pool %q", f.Message, p.Name)
			}
		}
		if err != nil {
			f := p.Refusal(err)
			f.Message = "this node's " + f.Message
			return nil, f
		}
	}
	began, token := time.Now(), c.node.pools.Hold(p)
	c.request.Path = append(c.request.Path, token)
	return func() {
		c.node.pools.Release(token)
		p.Release(time.Since(began))
	}, nil
}
