package caller

import (
	"github.com/wilco-p2p/wilco/node/internal/core"
	"github.com/wilco-p2p/wilco/protocol"
)

// checkMark passes on the mark that a peer put on its reply.
func (f *ending) checkMark() {
	c := f.call
	switch d := core.DegradedOf(c.result().Meta); {
	case d.Kind == "":
	case c.Degraded != nil:
		c.accept(d)
	default:
		f.err = c.ErrorOf(protocol.Faultf(protocol.InvalidReply, protocol.RanYes, "the reply is degraded (%v), and the call does not accept that", d), protocol.RanYes)
		f.err.Partial, f.reply = f.reply, nil
	}
}

// accept tells the application, and the parent's caller, of a degraded reply.
func (c *Call) accept(d core.Degraded) {
	*c.Degraded = d
	if c.Info != nil {
		c.Info.Degraded = d
	}
	if c.parent != nil {
		c.parent.MarkDegraded(d)
	}
}
