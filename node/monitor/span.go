package monitor

import (
	"encoding/binary"
	"time"

	"github.com/wilco-p2p/wilco/internal/safe"
	"github.com/wilco-p2p/wilco/node"
	"github.com/wilco-p2p/wilco/protocol"
)

// span is what one node remembers of one end of a request.
type span struct {
	// Kind is EventCalled, EventServed, EventDuplicate or EventFallback. The
	// last has no place in a trace but for its Request.
	Kind            node.EventKind
	Trace, Request  node.ID
	ID, Parent      uint64
	Sampled, Nested bool

	Peer, Address, Op string
	// Start is in nanoseconds since 1970, by this node's clock.
	Start                int64
	Took, Queued, Worked time.Duration
	Attempts             int
	Replayed             bool
	// Fallback is the kind of degraded reply, if there was one.
	Fallback string

	// Code is empty for a success, and Origin unless the failure came from downstream.
	Code, Origin node.Code
	Ran          node.Ran
	Message      string
}

// spanOf reports whether e is worth remembering.
func spanOf(e *node.Event) (span, bool) {
	switch e.Kind {
	case node.EventFallback:
		return span{Kind: e.Kind, Request: e.ID, Fallback: e.State}, true
	case node.EventCalled, node.EventServed, node.EventDuplicate:
	default:
		return span{}, false
	}
	id := e.Span.SpanID()
	s := span{
		Kind: e.Kind, Trace: node.ID(e.Span.TraceID()), Request: e.ID, Sampled: e.Span.IsSampled(),
		ID: binary.BigEndian.Uint64(id[:]), Parent: binary.BigEndian.Uint64(e.Parent[:]),
		Peer: e.Peer, Address: e.Address, Op: e.Op, Start: e.Start.UnixNano(),
		Took: e.Took, Queued: e.Queued, Worked: e.Worked, Attempts: e.Attempts, Replayed: e.Replayed,
		Nested: e.Nested, Fallback: kindOf(e.State),
	}
	if err := e.Err; err != nil {
		s.Op, s.Code, s.Ran, s.Message = protocol.Clip(e.Op), err.Code, err.Ran, messageOf(err)
		if err.Origin != nil {
			s.Origin = err.Origin.Code
		}
	}
	return s, !e.Stray && !s.Trace.IsZero()
}

// kindOf keeps a peer's word for a degraded reply only if it is one of the spec's.
func kindOf(state string) string {
	switch node.DegradedKind(state) {
	case "", node.DegradedAlternate, node.DegradedCached, node.DegradedPartial, node.DegradedStatic:
		return state
	}
	return "degraded"
}

// messageOf leaves out a quoted body, and what a decoder or a check said, which tends to be one.
func messageOf(err *node.Error) string {
	code := err.Code
	if err.Origin != nil {
		code = err.Origin.Code
	}
	if code == node.ErrInvalidReply || code == node.ErrBadRequest && err.Ran == node.RanYes {
		return ""
	}
	return protocol.Clip(safe.Unquoted(err.Message))
}

func (s *span) troubled() bool { return s.Code != "" || s.Fallback != "" }

func (s *span) end() int64 { return s.Start + int64(s.Took) }
