package caller

import (
	"time"

	"github.com/wilco-p2p/wilco/node/internal/core"
	"github.com/wilco-p2p/wilco/protocol"
)

// Report tells the observers and the application of the call's end.
func (c *Call) Report(err *core.Error) {
	if c.Info == nil && !c.watched() {
		return
	}
	e := core.Event{Kind: core.EventCalled, Err: err}
	var meta protocol.Meta
	if r := c.result(); r != nil {
		e.Queued, e.Worked, e.Replayed, meta = r.Queued.Duration(), r.Worked.Duration(), r.Replayed, r.Meta
		e.State = string(core.DegradedOf(meta).Kind)
	}
	c.emit(&e)
	if c.Info != nil {
		*c.Info = Info{
			ID: e.ID, Peer: e.Peer, TraceID: e.Span.TraceID().String(), Attempts: e.Attempts, Replayed: e.Replayed,
			Took: e.Took, Queued: e.Queued, Worked: e.Worked, Meta: meta, Degraded: core.DegradedOf(meta),
		}
	}
}

func (c *Call) watched() bool { return c.Progress != nil || c.caller.rt.Observed() }

// emit completes e with what every event of the call carries.
func (c *Call) emit(e *core.Event) {
	e.Op, e.ID, e.Attempts = c.Request.Op, c.Request.ID, c.machine.Sent()
	e.Start, e.Took = c.Start, time.Since(c.Start)
	e.Span, e.Parent, e.Nested = c.lineage.SpanOf(c.Request.ID), c.lineage.Parent, len(c.Request.Path) > 0
	if c.To != nil {
		e.Peer, e.Address = c.To.ID, c.To.Text
	}
	if c.Progress != nil {
		c.Progress(*e)
	}
	c.caller.rt.Emit(e)
}

// peerID is empty until the call has a peer.
func (c *Call) peerID() string {
	if c.To == nil {
		return ""
	}
	return c.To.ID
}
