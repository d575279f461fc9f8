package node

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
	kind     DegradedKind
	peer, op string
	maxAge   time.Duration
	text     []byte
}

// Alternate sends the same body to another peer, or to a simpler operation. An
// empty peer or op is the call's own. It takes its own route, with that route's
// metadata unless the call has its own. It is skipped if the work might then be
// done twice: unless the operation is idempotent, the call must have no key and
// be proven not to have run. If the first peer may have the request, as it always
// may with a key, the alternate's handler sends only idempotent steps.
func Alternate(peer, op string) Fallback {
	return Fallback{kind: DegradedAlternate, peer: peer, op: op}
}

// LastGood is the last real reply to the same peer, operation, body, metadata
// and key, if it is at most maxAge old. Zero is any age. Calls with this
// fallback keep their replies in memory, up to 4,096 and 64 MiB in all.
func LastGood(maxAge time.Duration) Fallback { return Fallback{kind: DegradedCached, maxAge: maxAge} }

// Partial is the chunks that came before the failure, if any did. missing names
// what such a reply lacks.
func Partial(missing string) Fallback {
	return Fallback{kind: DegradedPartial, text: []byte(cmp.Or(missing, "the end of the reply"))}
}

// Static is a fixed reply.
func Static(reply []byte) Fallback { return Fallback{kind: DegradedStatic, text: bytes.Clone(reply)} }

// Fallbacks are tried in order if the call fails for any reason but a cancel or
// its own mistake. They need AcceptDegraded. Once Stream has yielded a chunk,
// only Partial applies.
func Fallbacks(list ...Fallback) CallOption {
	list = append([]Fallback{}, list...) // never nil, so that an empty list overrides a route's
	return planned(!slices.ContainsFunc(list, func(f Fallback) bool { return f.kind == "" }),
		"a fallback is made by Alternate, LastGood, Partial or Static", func(p *plan) { p.fallbacks = list })
}

// Reserve is how much of the call's time, at most half, is kept for its
// fallbacks. The default is a third if one of them is an Alternate, and otherwise
// a tenth, up to 100 ms.
func Reserve(d time.Duration) CallOption {
	return planned(d > 0, "the time reserved for fallbacks must be positive", func(p *plan) { p.reserve = d })
}

func (p *plan) has(kind DegradedKind) bool {
	return slices.ContainsFunc(p.fallbacks, func(f Fallback) bool { return f.kind == kind })
}

// keepBack is how much of the time left is reserved.
func (p *plan) keepBack(left time.Duration) time.Duration {
	switch {
	case len(p.fallbacks) == 0:
		return 0
	case p.reserve > 0:
		return min(p.reserve, left/2)
	case p.has(DegradedAlternate):
		return left / 3
	}
	return min(left/10, 100*time.Millisecond)
}

// impatient reports whether a call that keeps being turned away should go to its
// fallbacks, rather than through all its attempts.
func (c *call) impatient() bool {
	return c.plan != nil && len(c.plan.fallbacks) > 0 && c.tally.attempts >= 2 && !c.tally.open()
}

// descent is a call on its way down its fallbacks.
type descent struct {
	first *call
	// yielded means that the application has had a chunk, and kept is all of
	// them, if they are wanted for LastGood.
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

// degrade makes the call and, if it fails, goes down its fallbacks.
func (c *call) degrade(ctx context.Context) ([]byte, *Error) {
	d := &descent{first: c, movable: true, keep: c.plan.has(DegradedCached)}
	d.watchStream()
	end := c.try(ctx)
	if end.err == nil {
		if d.keep && c.degraded.Kind == "" {
			c.node.replies.Put(c.requestHash(), append(d.kept, end.reply...), time.Now())
		}
		return end.reply, nil
	}
	cause, told, failed := end.err, end.err, end.call.peerID()
	d.deadline = end.call.lastChance
	d.note(end)
	for i, f := range c.plan.fallbacks {
		if !coverable(ctx, end.err) {
			break
		}
		mark := Degraded{Kind: f.kind, Cause: cause.Code, Err: told}
		reply, ok := d.stored(f, &mark)
		if f.kind == DegradedAlternate && d.movable && !d.yielded {
			*c.degraded = mark // so that a stream is marked from its first chunk
			end = d.alternate(ctx, f, c.plan.fallbacks[i+1:])
			reply, ok, mark = end.reply, end.err == nil, core.Combine(mark, *c.degraded)
			if !ok && told.Ran == RanNo && c.tally.kind == protocol.KindKey {
				told.Ran = RanUnknown // The key was unused when the alternate began.
			}
			if !ok && end.err.Ran != RanNo && (told.Ran != RanYes || !d.movable) {
				told = end.err // it may have done the work, which the caller must hear
			}
		}
		if ok {
			c.node.rt.Emit(&Event{Kind: EventFallback, Peer: failed, Op: cause.Op, ID: cause.ID, Err: cause, State: string(f.kind)})
			c.accept(ctx, mark)
			return reply, nil
		}
	}
	*c.degraded = Degraded{}
	return nil, told
}

// coverable reports whether a fallback may hide err.
func coverable(ctx context.Context, err *Error) bool {
	mistake := err.Code == ErrBadRequest || err.Code == ErrConflict
	stopped := err.Code == ErrCancelled || err.Code == ErrClosed || errors.Is(ctx.Err(), context.Canceled)
	return !mistake && !stopped
}

func (d *descent) watchStream() {
	c := d.first
	yield := c.reader.yield
	if yield == nil {
		return
	}
	c.reader.yield = func(chunk []byte, err error) bool {
		d.yielded = true
		if d.keep = d.keep && len(d.kept)+len(chunk) <= c.node.cfg.Limits.Body; d.keep {
			d.kept = append(d.kept, chunk...)
		}
		c.reader.left = !yield(chunk, err)
		return !c.reader.left
	}
}

// note takes in a failure.
func (d *descent) note(end finish) {
	c := end.call
	d.movable = d.movable && (c.tally.idempotent || end.err.Ran == RanNo && !c.keyed && !c.stepped)
	d.started = d.started || end.err.Ran != RanNo && !c.tally.untouched()
	if len(end.err.Partial) > len(d.partial) && end.err.Code != ErrInvalidReply {
		d.partial = end.err.Partial
	}
}

// stored is the reply of a fallback that does no work, if it has one.
func (d *descent) stored(f Fallback, mark *Degraded) (reply []byte, ok bool) {
	switch {
	case f.kind == DegradedPartial:
		mark.Missing = string(f.text)
		if d.yielded {
			return nil, true
		}
		return d.partial, len(d.partial) > 0
	case d.yielded:
	case f.kind == DegradedStatic:
		return bytes.Clone(f.text), true
	case f.kind == DegradedCached:
		reply, mark.Age, ok = d.first.node.replies.Get(d.first.requestHash(), time.Now())
		return reply, ok && (f.maxAge == 0 || mark.Age <= f.maxAge)
	}
	return nil, false
}

// alternate calls f on its own route, in the time that the first call left,
// less what the rest of the fallbacks need.
func (d *descent) alternate(ctx context.Context, f Fallback, rest []Fallback) finish {
	first := d.first
	c := first.node.routedCall(cmp.Or(f.peer, first.peer), cmp.Or(f.op, first.request.Op), first.body, nil)
	own, breaker, meta := cmp.Or(c.plan, new(plan)), c.breaker, c.meta
	c.callOptions = first.callOptions
	c.plan, c.breaker, c.decode = own, breaker, first.decode
	// Another call with the key may reach the first peer, before this one or after it.
	c.request.Elsewhere = d.started || c.keyed || c.stepped
	if !c.ownMeta {
		c.meta = meta // The first call's is its route's, and may hold a secret for that peer.
	}
	own.fallbacks = rest
	if own.check == nil {
		own.check = first.plan.check
	}
	if !own.whole() {
		c.reader.yield = first.reader.yield
	}
	if c.stepped {
		c.step = d.stepName(c)
	}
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
func (d *descent) stepName(c *call) string {
	name := fmt.Sprintf("%s, or else %s", c.step, c.request.Op)
	if slices.Contains(d.stepNames, name) {
		name += " on " + c.peer
	}
	d.stepNames = append(d.stepNames, name)
	return name
}

// requestHash stands for all that the peer sees of a request.
func (c *call) requestHash() (sum [sha256.Size]byte) {
	h, peer := sha256.New(), c.peer
	if c.seat.group == nil {
		peer = c.peerID() // A name can pass to another peer.
	}
	fmt.Fprintf(h, "%q %q %q ", peer, c.request.Op, map[string]string(c.meta)) // in the order of its keys
	if c.request.Kind == protocol.KindKey {
		fmt.Fprint(h, c.request.ID)
	}
	fmt.Fprintln(h)
	h.Write(c.body)
	return [sha256.Size]byte(h.Sum(sum[:0]))
}
