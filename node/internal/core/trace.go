package core

import (
	"context"
	"encoding/binary"
	"math/rand/v2"

	"go.opentelemetry.io/otel/propagation"
	"go.opentelemetry.io/otel/trace"

	"github.com/wilco-p2p/wilco/protocol"
)

// Lineage places a call or a run in its trace. A call that begins a trace sends
// no traceparent: both sides derive its span from the request ID.
type Lineage struct {
	Span   trace.SpanContext // invalid for such a call
	Parent trace.SpanID
}

// Descend makes the call a child of from, if that is a span.
func (l *Lineage) Descend(from trace.SpanContext, r *protocol.Request) {
	if !from.IsValid() {
		return
	}
	*l = childOf(from)
	r.TraceParent, r.TraceState = TraceHeaders(l.Span)
}

// TraceHeaders are a span's W3C traceparent and tracestate.
func TraceHeaders(span trace.SpanContext) (parent, state string) {
	carrier := propagation.MapCarrier{}
	propagation.TraceContext{}.Inject(trace.ContextWithSpanContext(context.Background(), span), carrier)
	return carrier["traceparent"], carrier["tracestate"]
}

// SpanFrom reads what TraceHeaders wrote. The span is invalid if parent is.
func SpanFrom(parent, state string) trace.SpanContext {
	carrier := propagation.MapCarrier{"traceparent": parent, "tracestate": state}
	return trace.SpanContextFromContext(propagation.TraceContext{}.Extract(context.Background(), carrier))
}

// SpanOf is the span of the call or run with this request ID.
func (l *Lineage) SpanOf(id protocol.ID) trace.SpanContext {
	if l.Span.IsValid() {
		return l.Span
	}
	return trace.NewSpanContext(trace.SpanContextConfig{
		TraceID: trace.TraceID(id), SpanID: trace.SpanID(id[:8]), TraceFlags: trace.FlagsSampled,
	})
}

// LineageOf places the run of r under the call that sent it.
func LineageOf(r *protocol.Request) Lineage {
	var caller Lineage
	if r.TraceParent != "" {
		caller.Span = SpanFrom(r.TraceParent, r.TraceState)
	}
	return childOf(caller.SpanOf(r.ID))
}

func childOf(parent trace.SpanContext) Lineage {
	var id trace.SpanID
	binary.LittleEndian.PutUint64(id[:], rand.Uint64()|1)
	return Lineage{Span: parent.WithSpanID(id).WithRemote(false), Parent: parent.SpanID()}
}
