package caller

import (
	"bytes"
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/wilco-p2p/wilco/node/internal/core"
	"github.com/wilco-p2p/wilco/protocol"
)

// Fallback is one way to answer a call that has failed.
type Fallback struct {
	Kind core.DegradedKind
	// Peer and Op are an alternate's. Empty is the call's own.
	Peer, Op string
	// MaxAge is that of a cached reply. Zero is any.
	MaxAge time.Duration
	// Text is a static reply, or what a partial one lacks.
	Text []byte
}

func (p *Plan) has(kind core.DegradedKind) bool {
	return slices.ContainsFunc(p.Fallbacks, func(f Fallback) bool { return f.Kind == kind })
}

// keepBack is how much of the time left is reserved for fallbacks.
func (p *Plan) keepBack(left time.Duration) time.Duration {
	switch {
	case len(p.Fallbacks) == 0:
		return 0
	case p.Reserve > 0:
		return min(p.Reserve, left/2)
	case p.has(core.DegradedAlternate):
		return left / 3
	}
	return min(left/10, 100*time.Millisecond)
}

// fallbackRun is the state of a call while its fallbacks are tried.
type fallbackRun struct {
	first *Call
	// yielded means that the application has had a chunk, and kept is all of
	// them, if they are wanted for the cache.
	yielded, keep bool
	kept          []byte
	// movable means that no call so far can have done work that must not be repeated.
	movable bool
	// started means that one of them may have started.
	started bool
	partial []byte
	// stepNames are those of the alternates so far.
	stepNames []string
	// deadline is the whole call's.
	deadline time.Time
}

// tryWithFallbacks makes the call and, if it fails, tries its fallbacks in order.
func (c *Call) tryWithFallbacks(ctx context.Context) ([]byte, *core.Error) {
	d := &fallbackRun{first: c, movable: true, keep: c.Plan.has(core.DegradedCached)}
	d.watchStream()
	end := c.try(ctx)
	if end.err == nil {
		if d.keep && c.Degraded.Kind == "" {
			c.caller.replies.Put(c.requestHash(), append(d.kept, end.reply...), time.Now())
		}
		return end.reply, nil
	}
	cause, told, failed := end.err, end.err, end.call.peerID()
	d.deadline = end.call.lastChance
	d.note(end)
	for i, f := range c.Plan.Fallbacks {
		if !coverable(ctx, end.err) {
			break
		}
		mark := core.Degraded{Kind: f.Kind, Cause: cause.Code, Err: told}
		reply, ok := d.stored(f, &mark)
		if f.Kind == core.DegradedAlternate && d.movable && !d.yielded {
			*c.Degraded = mark // so that a stream is marked from its first chunk
			end = d.alternate(ctx, f, c.Plan.Fallbacks[i+1:])
			reply, ok, mark = end.reply, end.err == nil, core.Combine(mark, *c.Degraded)
			if !ok && told.Ran == protocol.RanNo && c.Request.Kind == protocol.KindKey {
				told.Ran = protocol.RanUnknown // The key was unused when the alternate began.
			}
			if !ok && end.err.Ran != protocol.RanNo && (told.Ran != protocol.RanYes || !d.movable) {
				told = end.err // it may have done the work, which the caller must hear
			}
		}
		if ok {
			c.caller.rt.Emit(&core.Event{Kind: core.EventFallback, Peer: failed, Op: cause.Op, ID: cause.ID, Err: cause, State: string(f.Kind)})
			c.accept(mark)
			return reply, nil
		}
	}
	*c.Degraded = core.Degraded{}
	return nil, told
}

// coverable reports whether a fallback may hide err.
func coverable(ctx context.Context, err *core.Error) bool {
	mistake := err.Code == protocol.BadRequest || err.Code == protocol.Conflict
	stopped := err.Code == protocol.Cancelled || err.Code == protocol.Closed || errors.Is(ctx.Err(), context.Canceled)
	return !mistake && !stopped
}

func (d *fallbackRun) watchStream() {
	c := d.first
	yield := c.reader.yield
	if yield == nil {
		return
	}
	c.reader.yield = func(chunk []byte, err error) bool {
		d.yielded = true
		d.keep = d.keep && len(d.kept)+len(chunk) <= c.caller.rt.Limits.Body
		if d.keep {
			d.kept = append(d.kept, chunk...)
		}
		c.reader.left = !yield(chunk, err)
		return !c.reader.left
	}
}

// note takes in a failure.
func (d *fallbackRun) note(end ending) {
	c := end.call
	d.movable = d.movable && (c.machine.Idempotent() || end.err.Ran == protocol.RanNo && !c.Keyed && !c.Stepped)
	d.started = d.started || end.err.Ran != protocol.RanNo && !c.machine.Untouched()
	if len(end.err.Partial) > len(d.partial) && end.err.Code != protocol.InvalidReply {
		d.partial = end.err.Partial
	}
}

// stored is the reply of a fallback that does no work, if it has one.
func (d *fallbackRun) stored(f Fallback, mark *core.Degraded) (reply []byte, ok bool) {
	switch {
	case f.Kind == core.DegradedPartial:
		mark.Missing = string(f.Text)
		if d.yielded {
			return nil, true
		}
		return d.partial, len(d.partial) > 0
	case d.yielded:
	case f.Kind == core.DegradedStatic:
		return bytes.Clone(f.Text), true
	case f.Kind == core.DegradedCached:
		reply, mark.Age, ok = d.first.caller.replies.Get(d.first.requestHash(), time.Now())
		return reply, ok && (f.MaxAge == 0 || mark.Age <= f.MaxAge)
	}
	return nil, false
}

// alternate calls f on its own route, in the time that the first call left,
// less what the rest of the fallbacks need.
func (d *fallbackRun) alternate(ctx context.Context, f Fallback, rest []Fallback) ending {
	first := d.first
	peer, op := cmp.Or(f.Peer, first.Peer), cmp.Or(f.Op, first.Request.Op)
	// It has the options of the first call, but the policies of its own route.
	options := func(o *Options) {
		plan, breaker, meta := o.EditPlan(), o.Breaker, o.Meta
		*o = first.Options
		o.Plan, o.Breaker, plan.Fallbacks = plan, breaker, rest
		if !o.OwnMeta {
			o.Meta = meta // The first call's is its route's, and may hold a secret for that peer.
		}
		if plan.Check == nil {
			plan.Check = first.Plan.Check
		}
		if o.Stepped {
			o.Step = d.stepName(peer, op)
		}
	}
	// Another call with the key may reach the first peer, before this one or after it.
	elsewhere := d.started || first.Keyed || first.Stepped
	c := first.caller.NewCall(&Description{
		Peer: peer, Request: protocol.Request{Op: op, Elsewhere: elsewhere}, Body: first.Body,
		parent: first.parent, routed: true, yield: first.reader.yield, decode: first.decode,
	}, options)
	if !d.deadline.IsZero() {
		var cancel context.CancelFunc
		ctx, cancel = context.WithDeadline(ctx, d.deadline)
		defer cancel()
	}
	end := c.try(ctx)
	if end.err != nil {
		d.note(end)
	}
	return end
}

// stepName makes an alternate a step of its own. A step's ID hashes neither its
// operation nor its peer.
func (d *fallbackRun) stepName(peer, op string) string {
	name := fmt.Sprintf("%s, or else %s", d.first.Step, op)
	if slices.Contains(d.stepNames, name) {
		name += " on " + peer
	}
	d.stepNames = append(d.stepNames, name)
	return name
}

// requestHash stands for all that the peer sees of a request.
func (c *Call) requestHash() (sum [sha256.Size]byte) {
	h, peer := sha256.New(), c.Peer
	if c.group == nil {
		peer = c.peerID() // A name can pass to another peer.
	}
	fmt.Fprintf(h, "%q %q %q ", peer, c.Request.Op, map[string]string(c.Meta)) // in the order of its keys
	if c.Request.Kind == protocol.KindKey {
		fmt.Fprint(h, c.Request.ID)
	}
	fmt.Fprintln(h)
	h.Write(c.Body)
	return [sha256.Size]byte(h.Sum(sum[:0]))
}
