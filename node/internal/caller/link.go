package caller

import (
	"context"
	"time"

	"github.com/wilco-p2p/wilco/node/internal/caller/fsm"
	"github.com/wilco-p2p/wilco/node/internal/core"
	"github.com/wilco-p2p/wilco/protocol"
	"github.com/wilco-p2p/wilco/transport"
)

// servingLink returns a link to a process that serves as the peer.
func (cr *Caller) servingLink(ctx context.Context, to *Target) (*transport.Link, error) {
	link, err := cr.link(ctx, to.Address)
	if err == nil && link.Hello().Ledger.IsZero() {
		return nil, protocol.Faultf(protocol.Unreachable, protocol.RanNo, "the process at %s only calls, and serves nothing", link.Addr())
	}
	return link, err
}

// nextLink is closed when the peer, or any member of the group, next connects.
func (c *Call) nextLink() <-chan struct{} {
	if c.group != nil {
		return c.group.nextLink()
	}
	return c.To.nextLink()
}

func (c *Call) asker() asker { return asker{c.Request.ID, c.Request.Asker} }

// listenOn has s route the call's responses to it, in place of any other session.
func (c *Call) listenOn(s *Session) *protocol.Fault {
	if s == c.session {
		return nil
	}
	c.Detach()
	if err := s.join(c.asker(), &c.box); err != nil {
		return core.FaultOf(context.Background(), err)
	}
	c.session = s
	if c.group != nil {
		c.caller.calls.moved(c)
	}
	return nil
}

// Detach stops listening for responses, and says nothing to the peer.
func (c *Call) Detach() {
	if c.session != nil {
		c.session.leave(c.asker(), fsm.Keep)
		c.session = nil
		c.box.moved()
	}
}

// Forget stops listening for good, and lets the peer forget the result, if it may (spec C7).
func (c *Call) Forget() {
	if c.session != nil {
		c.session.leave(c.asker(), c.machine.Outcome().Forget)
		c.session = nil
	}
}

// Hello is that of the link on which the call listens, or nil if there is none.
func (c *Call) Hello() *protocol.Hello {
	if c.session == nil {
		return nil
	}
	return c.session.link.Hello()
}

// Fingerprints say which request a keyed call is about, since its key may turn out
// to be another's (spec R4). They are nil for a status query, and with no key.
func (c *Call) Fingerprints() *protocol.Content {
	if r := &c.Request; c.Content == nil && r.Kind == protocol.KindKey {
		body, meta := protocol.NewFingerprint(r.Op, c.Body), protocol.NewMetaFingerprint(r.ID, r.Meta)
		c.Content = &protocol.Content{Body: body[:], Meta: meta[:]}
	}
	return c.Content
}

// overdue is the fault for an attempt timeout, or nil if the link excuses it (spec C4).
// A doubtful link is for liveness to judge. A slow one gets time for the call's own
// frame, and for those behind which it or its response may be queued.
func (c *Call) overdue() *protocol.Fault {
	if c.session == nil {
		return nil
	}
	link := c.session.link
	if link.Suspect() || link.Backlogged() || link.Downloading() || transport.IsBulk(c.Body) && link.Uploading() {
		return nil
	}
	return protocol.Faultf(protocol.Unreachable, protocol.RanNo, "the peer is alive, but has not answered in %v", link.Patience().Round(time.Millisecond))
}

var errNodeClosed = protocol.Faultf(protocol.Closed, protocol.RanNo, "%s", core.ErrNodeClosed.Message)

// lossOf is the fault for a link that closed with err.
func (cr *Caller) lossOf(err error) *protocol.Fault {
	if cr.rt.Life.Err() != nil {
		return errNodeClosed
	}
	return core.FaultOf(context.Background(), err)
}

func (c *Call) faultOf(ctx context.Context, err error) *protocol.Fault {
	if ctx.Err() != nil {
		return c.Expired(ctx)
	}
	return core.FaultOf(ctx, err)
}

// Expired is the fault for the end of ctx. A deadline names what was in the way.
func (c *Call) Expired(ctx context.Context) *protocol.Fault {
	f := core.ContextFault(ctx)
	if f.Code != protocol.Deadline {
		return f
	}
	took := c.Deadline.Sub(c.Start).Round(time.Millisecond)
	if c.lastError != nil {
		return protocol.Faultf(protocol.Deadline, protocol.RanNo, "no result within %v; the last attempt met %v", took, c.lastError)
	}
	return protocol.Faultf(protocol.Deadline, protocol.RanNo, "no result within %v", took)
}
