package outbox

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/wilco-p2p/wilco/node/internal/caller"
	"github.com/wilco-p2p/wilco/node/internal/core"
	"github.com/wilco-p2p/wilco/protocol"
)

const defaultSendTimeout = 24 * time.Hour

// Send puts a request in the outbox, and returns its ID once that is on disk.
// Its error is a *core.Error.
func (d *Dispatcher) Send(ctx context.Context, peer, op string, body []byte, opts []caller.Option) (protocol.ID, error) {
	c := d.cfg.Caller.NewSend(ctx, peer, op, body, opts)
	c.SendTimeout = cmp.Or(c.SendTimeout, defaultSendTimeout)
	if fault := cmp.Or(c.Prepare(ctx), d.check(c)); fault != nil {
		return protocol.ID{}, c.ErrorOf(fault, c.Attempts().Ran())
	}
	var err error
	if c.Stepped {
		err = c.StoreStep(ctx, func() error { return d.put(ctx, c) }, ErrUnsure)
	} else {
		err = d.put(ctx, c)
	}
	if err != nil {
		return protocol.ID{}, sendError(ctx, c, err)
	}
	return c.Request.ID, nil
}

// check says why c cannot be a send, if it cannot.
func (d *Dispatcher) check(c *caller.Call) *protocol.Fault {
	switch limit := d.rt.Limits.Body; {
	case d.cfg.Home.Path == "":
		return protocol.Faultf(protocol.BadRequest, protocol.RanNo, "a send is kept on disk, and this node has no directory; "+
			"give it one, or use a call, which is retried for as long as this process lasts")
	case c.Plan != nil:
		return protocol.Faultf(protocol.BadRequest, protocol.RanNo, "a send takes no policy or fallback, and its timeout is SendTimeout")
	case c.SendTimeout < 0 || c.SendTimeout > protocol.MaxTimeout:
		return protocol.Faultf(protocol.BadRequest, protocol.RanNo, "a send's timeout is positive and at most %v, not %v", protocol.MaxTimeout, c.SendTimeout)
	case len(c.Body) > limit:
		return protocol.Faultf(protocol.TooLarge, protocol.RanNo, "the body has %d bytes, and the limit is %d", len(c.Body), limit)
	case c.To != nil && c.To.ID == d.rt.ID:
		return protocol.Faultf(protocol.BadRequest, protocol.RanNo, "%s is this node's own ID", c.To.ID)
	}
	return d.volatile
}

// put writes the prepared call to the store.
func (d *Dispatcher) put(ctx context.Context, c *caller.Call) error {
	return d.withStore(ctx, true, func(store *Store) error {
		if err := cmp.Or(ctx.Err(), store.Room(), d.room(Lane{Peer: c.To.ID, Op: c.Request.Op})); err != nil {
			return err
		}
		fresh := entryOf(c)
		_, err := store.Update(ctx, fresh.ID, func(e *Entry, now time.Time) error { return e.replaceWith(fresh, now, c.SendTimeout) })
		return err
	})
}

// entryOf is the prepared call as the outbox keeps it.
func entryOf(c *caller.Call) *Entry {
	r := &c.Request
	e := &Entry{
		ID: r.ID, Lane: Lane{Peer: c.To.ID, Op: r.Op}, Address: c.Peer, Kind: r.Kind,
		Body: bytes.Clone(c.Body), Size: len(c.Body), Meta: r.Meta,
		Hops: r.Hops, TraceParent: r.TraceParent, TraceState: r.TraceState,
		Progress: Progress{Ran: c.Attempts().Ran()},
	}
	if content := c.Fingerprints(); content != nil {
		e.Fingerprint, e.MetaFingerprint = content.Body, content.Meta
	}
	return e
}

// replaceWith puts fresh in the place of e, unless e is the same keyed send.
func (e *Entry) replaceWith(fresh *Entry, now time.Time, timeout time.Duration) error {
	switch {
	case !e.Exists():
	case e.Peer != fresh.Peer:
		return protocol.Faultf(protocol.Conflict, protocol.RanNo, "the outbox has a send with this operation and key to another peer; make the peer a part of the key")
	case e.NeverRan(), e.Untraced(): // so its key is for the peer to judge
	case !bytes.Equal(e.Fingerprint, fresh.Fingerprint):
		return protocol.Faultf(protocol.Conflict, protocol.RanNo, "this key was already used for a send with another body")
	case e.OtherMeta(fresh):
		return protocol.Faultf(protocol.Conflict, protocol.RanUnknown, "this key was already used for a send with other metadata")
	default:
		return nil
	}
	*e = *fresh
	e.Created, e.Deadline = now, now.Add(timeout)
	e.Queue()
	return nil
}

func sendError(ctx context.Context, c *caller.Call, err error) *core.Error {
	f, ran := localFault(ctx, err), c.Attempts().Ran()
	switch {
	case f.Code == protocol.Conflict && c.Stepped && f.Ran == protocol.RanNo:
		ran = protocol.RanUnknown // A step can only conflict with its own earlier run.
	case f.Code == protocol.Conflict:
		ran = f.Ran
	case errors.Is(err, ErrUnsure):
		ran = protocol.RanUnknown
	}
	return core.Wrap(c.ErrorOf(f, ran), err)
}

// LocalError is the failure of a query about a request, and so says nothing of whether that ran.
func LocalError(ctx context.Context, err error) *core.Error {
	f := localFault(ctx, err)
	return core.Wrap(&core.Error{Code: f.Code, Ran: protocol.RanUnknown, Message: f.Message}, err)
}

// localFault names a failure of this node's own directory.
func localFault(ctx context.Context, err error) *protocol.Fault {
	if f, ok := errors.AsType[*protocol.Fault](err); ok {
		return f
	}
	switch {
	case errors.Is(err, ErrFull):
		return protocol.Faultf(protocol.Busy, protocol.RanNo, "%v", err)
	case ctx.Err() != nil && errors.Is(err, ctx.Err()) && !errors.Is(err, ErrUnsure):
		return core.ContextFault(ctx)
	}
	return protocol.Faultf(protocol.Closed, protocol.RanNo, "%v", err)
}
