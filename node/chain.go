package node

import (
	"context"
	"encoding/binary"
	"math/rand/v2"
	"slices"
	"time"

	"go.opentelemetry.io/otel/propagation"
	"go.opentelemetry.io/otel/trace"

	"github.com/wilco-p2p/wilco/protocol"
)

// maxReserve caps the fifth of its time that a parent keeps back from a child.
const maxReserve = 30 * time.Second

// inherit takes the call's deadline, hops and trace from ctx, and from the run
// whose handler is making it (spec H1 to H5).
func (c *call) inherit(ctx context.Context, parent *run) *protocol.Fault {
	c.lineage.descend(trace.SpanContextFromContext(ctx), &c.request)
	c.request.Hops = uint64(c.node.cfg.Limits.Hops)
	deadline, bounded := ctx.Deadline()
	if parent != nil {
		c.request.Hops = min(parent.request.Hops, uint64(parent.node.cfg.Limits.Hops)) - 1
		c.request.Path = append(slices.Clip(parent.request.Path), parent.node.runs.tokenOf(parent))
		// A context that outlasts the parent was detached from it on purpose.
		if bounded && !deadline.After(parent.deadline) {
			left := parent.deadline.Sub(c.start)
			deadline = earlier(deadline, parent.deadline.Add(-min(left/5, maxReserve)))
		}
	}
	if bounded {
		c.deadline = earlier(deadline, c.start.Add(protocol.MaxTimeout))
	}
	if c.request.Hops == 0 {
		return protocol.Faultf(ErrHopLimit, RanNo, "the chain of calls has reached its limit of hops; look for a loop")
	}
	return nil
}

// nowAfter is time.Now for half the price: it reads only the monotonic clock,
// and so knows nothing of a jump of the wall clock since t.
func nowAfter(t time.Time) time.Time { return t.Add(time.Since(t)) }

func earlier(a, b time.Time) time.Time {
	if b.Before(a) {
		return b
	}
	return a
}

// lineage places a call or a run in its trace. A call that begins a trace sends
// no traceparent: both sides derive its span from the request ID.
type lineage struct {
	span   trace.SpanContext // invalid for such a call
	parent trace.SpanID
}

// descend makes the call a child of from, if that is a span.
func (l *lineage) descend(from trace.SpanContext, r *protocol.Request) {
	if !from.IsValid() {
		return
	}
	*l = childOf(from)
	r.TraceParent, r.TraceState = traceHeaders(l.span)
}

func traceHeaders(span trace.SpanContext) (parent, state string) {
	carrier := propagation.MapCarrier{}
	propagation.TraceContext{}.Inject(trace.ContextWithSpanContext(context.Background(), span), carrier)
	return carrier["traceparent"], carrier["tracestate"]
}

func spanFrom(parent, state string) trace.SpanContext {
	carrier := propagation.MapCarrier{"traceparent": parent, "tracestate": state}
	return trace.SpanContextFromContext(propagation.TraceContext{}.Extract(context.Background(), carrier))
}

func (l *lineage) spanOf(id ID) trace.SpanContext {
	if l.span.IsValid() {
		return l.span
	}
	return trace.NewSpanContext(trace.SpanContextConfig{
		TraceID: trace.TraceID(id), SpanID: trace.SpanID(id[:8]), TraceFlags: trace.FlagsSampled,
	})
}

// lineageOf places the run of r under the call that sent it.
func lineageOf(r *protocol.Request) lineage {
	var caller lineage
	if r.TraceParent != "" {
		caller.span = spanFrom(r.TraceParent, r.TraceState)
	}
	return childOf(caller.spanOf(r.ID))
}

func childOf(parent trace.SpanContext) lineage {
	var id trace.SpanID
	binary.LittleEndian.PutUint64(id[:], rand.Uint64()|1)
	return lineage{span: parent.WithSpanID(id).WithRemote(false), parent: parent.SpanID()}
}
