package caller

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
func (c *Call) inherit(ctx context.Context) *protocol.Fault {
	c.lineage.Descend(trace.SpanContextFromContext(ctx), &c.Request)
	c.Request.Hops = uint64(c.caller.rt.Limits.Hops)
	deadline, bounded := ctx.Deadline()
	if c.parent != nil {
		a := c.parent.Ancestry()
		c.Request.Hops, c.Request.Path = a.Hops-1, append(slices.Clip(a.Path), a.Token)
		// A context that outlasts the parent was detached from it on purpose.
		if bounded && !deadline.After(a.Deadline) {
			left := a.Deadline.Sub(c.Start)
			deadline = core.Earlier(deadline, a.Deadline.Add(-min(left/5, maxReserve)))
		}
	}
	if bounded {
		c.Deadline = core.Earlier(deadline, c.Start.Add(protocol.MaxTimeout))
	}
	if c.Request.Hops == 0 {
		return protocol.Faultf(protocol.HopLimit, protocol.RanNo, "the chain of calls has reached its limit of hops; look for a loop")
	}
	return nil
}

// occupy waits for a slot in the call's outbound pool, and returns what frees it.
func (c *Call) occupy(ctx context.Context, p *core.Pool) (release func(), _ *protocol.Fault) {
	if !p.TryAcquire() {
		// Those on whose behalf this node is calling take turns.
		var client string
		if c.parent != nil {
			client = c.parent.Ancestry().Key.Caller
		}
		place, err := p.Enqueue(client, c.caller.pools.Ancestors(c.Request.Path, p), c.Deadline)
		if err == nil {
			ctx, cancel := context.WithDeadline(ctx, c.Deadline)
			defer cancel()
			if err = place.Wait(ctx); err != nil && ctx.Err() != nil {
				f := core.ContextFault(ctx)
				return nil, protocol.Faultf(f.Code, protocol.RanNo, "%s while the call waited in this node's pool %q", f.Message, p.Name)
			}
		}
		if err != nil {
			f := p.Refusal(err)
			f.Message = "this node's " + f.Message
			return nil, f
		}
	}
	began, token := time.Now(), c.caller.pools.Hold(p)
	c.Request.Path = append(c.Request.Path, token)
	return func() {
		c.caller.pools.Release(token)
		p.Release(time.Since(began))
	}, nil
}
