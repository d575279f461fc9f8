package node

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/wilco-p2p/wilco/node/internal/core"
	"github.com/wilco-p2p/wilco/node/internal/outbox"
	"github.com/wilco-p2p/wilco/protocol"
)

const defaultSendTimeout = 24 * time.Hour

// SendTimeout gives a Send its deadline, of up to 30 days from now. The default is 24 hours.
func SendTimeout(d time.Duration) CallOption { return func(o *callOptions) { o.sendTimeout = d } }

// Send puts a request in the outbox, and returns its ID once that is on disk.
// The node delivers it in the background, through restarts of either side,
// until it has a result or its deadline passes. Result collects that.
//
// ctx bounds only the writing. A send made with a handler's context carries on
// its trace, and outlives it. Of the options, Key, Step, Meta and SendTimeout
// apply. Sends are not ordered. The error is always an *Error.
//
// Send needs a Config.Dir that is not on a tmpfs. On a CallOnly node it leaves the request for the next
// node that serves from there, and fails with ErrDirHeld while one does.
func (n *Node) Send(ctx context.Context, peer, op string, body []byte, opts ...CallOption) (ID, error) {
	c := n.newCall(peer, op, body, opts)
	c.request.Kind = protocol.KindSend
	fault := cmp.Or(c.prepare(ctx), c.checkSend())
	if fault != nil {
		return ID{}, c.errorOf(fault, c.tally.ran())
	}
	store := c.store
	if c.stepped {
		store = c.storeStep
	}
	if err := store(ctx); err != nil {
		return ID{}, c.sendError(ctx, err)
	}
	return c.request.ID, nil
}

// store puts the prepared call in the outbox.
func (c *call) store(ctx context.Context) error {
	n := c.node
	return n.withOutbox(ctx, true, func(store *outbox.Store) error {
		if err := cmp.Or(ctx.Err(), store.Room(), n.courier.room(outbox.Lane{Peer: c.to.id, Op: c.request.Op})); err != nil {
			return err
		}
		entry := c.entry()
		_, err := store.Update(ctx, entry.ID, func(e *outbox.Entry, now time.Time) error { return c.enqueue(e, entry, now) })
		return err
	})
}

func (c *call) checkSend() *protocol.Fault {
	c.sendTimeout = cmp.Or(c.sendTimeout, defaultSendTimeout)
	switch limit := c.node.cfg.Limits.Body; {
	case c.node.cfg.Dir == "":
		return protocol.Faultf(ErrBadRequest, RanNo, "a send is kept on disk, and this node has no directory; "+
			"give it one, or use a call, which is retried for as long as this process lasts")
	case c.seat.group != nil:
		return protocol.Faultf(ErrBadRequest, RanNo, "%q is a group, and a send is bound to one peer; name a member", c.peer)
	case c.plan != nil:
		return protocol.Faultf(ErrBadRequest, RanNo, "a send takes no policy or fallback, and its timeout is SendTimeout")
	case c.sendTimeout < 0 || c.sendTimeout > protocol.MaxTimeout:
		return protocol.Faultf(ErrBadRequest, RanNo, "a send's timeout is positive and at most %v, not %v", protocol.MaxTimeout, c.sendTimeout)
	case len(c.body) > limit:
		return protocol.Faultf(ErrTooLarge, RanNo, "the body has %d bytes, and the limit is %d", len(c.body), limit)
	case c.to != nil && c.to.id == c.node.ID():
		return protocol.Faultf(ErrBadRequest, RanNo, "%s is this node's own ID", c.to.id)
	}
	return c.node.courier.volatile
}

// entry is the prepared call as the outbox keeps it.
func (c *call) entry() *outbox.Entry {
	r := &c.request
	e := &outbox.Entry{
		ID: r.ID, Lane: outbox.Lane{Peer: c.to.id, Op: r.Op}, Address: c.peer, Kind: r.Kind,
		Body: bytes.Clone(c.body), Size: len(c.body), Meta: r.Meta,
		Hops: r.Hops, TraceParent: r.TraceParent, TraceState: r.TraceState,
		Progress: outbox.Progress{Ran: c.tally.ran()},
	}
	if r.Kind == protocol.KindKey {
		body, meta := protocol.NewFingerprint(r.Op, c.body), protocol.NewMetaFingerprint(r.ID, r.Meta)
		e.Fingerprint, e.MetaFingerprint = body[:], meta[:]
	}
	return e
}

// enqueue puts fresh in the place of e, unless e is the same keyed send.
func (c *call) enqueue(e, fresh *outbox.Entry, now time.Time) error {
	switch {
	case !e.Exists():
	case e.Peer != fresh.Peer:
		return protocol.Faultf(ErrConflict, RanNo, "the outbox has a send with this operation and key to another peer; make the peer a part of the key")
	case e.NeverRan(), e.Untraced(): // so its key is for the peer to judge
	case !bytes.Equal(e.Fingerprint, fresh.Fingerprint):
		return protocol.Faultf(ErrConflict, RanNo, "this key was already used for a send with another body")
	case e.OtherMeta(fresh):
		return protocol.Faultf(ErrConflict, RanUnknown, "this key was already used for a send with other metadata")
	default:
		return nil
	}
	*e = *fresh
	e.Created, e.Deadline = now, now.Add(c.sendTimeout)
	e.Queue()
	return nil
}

func (c *call) sendError(ctx context.Context, err error) *Error {
	f, ran := localFault(ctx, err), c.tally.ran()
	switch {
	case f.Code == ErrConflict && c.stepped && f.Ran == RanNo:
		ran = RanUnknown // A step can only conflict with its own earlier run.
	case f.Code == ErrConflict:
		ran = f.Ran
	case errors.Is(err, outbox.ErrUnsure):
		ran = RanUnknown
	}
	return core.Wrap(c.errorOf(f, ran), err)
}

// localError is the failure of a question about a request, and so says nothing of whether that ran.
func localError(ctx context.Context, err error) *Error {
	f := localFault(ctx, err)
	return core.Wrap(&Error{Code: f.Code, Ran: RanUnknown, Message: f.Message}, err)
}

// localFault names a failure of this node's own directory.
func localFault(ctx context.Context, err error) *protocol.Fault {
	if f, ok := errors.AsType[*protocol.Fault](err); ok {
		return f
	}
	switch {
	case errors.Is(err, outbox.ErrFull):
		return protocol.Faultf(ErrBusy, RanNo, "%v", err)
	case ctx.Err() != nil && errors.Is(err, ctx.Err()) && !errors.Is(err, outbox.ErrUnsure):
		return core.ContextFault(ctx)
	}
	return protocol.Faultf(ErrClosed, RanNo, "%v", err)
}
