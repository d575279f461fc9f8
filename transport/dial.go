package transport

import (
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/wilco-p2p/wilco/protocol"
)

// dial is the search for a link to one peer. Host.mu guards it.
type dial struct {
	peer   PeerID
	worst  PathKind        // the worst kind of path that it may take
	ctx    context.Context // ends when the dial is over
	cancel context.CancelFunc
	round  *round        // nil while only overdue attempts go on
	start  time.Time     // of the latest round
	known  []endpoint    // every address that the round has been given
	fresh  []endpoint    // those that the race has yet to take
	more   chan struct{} // signals that there are some
}

// round is one try at all of a peer's addresses, shared by everyone who waits for
// that peer. It no longer changes once done is closed.
type round struct {
	done    chan struct{}
	link    *Link
	reasons []failure
}

func newDial(ctx context.Context, id PeerID, worst PathKind) *dial {
	d := &dial{peer: id, worst: worst, more: make(chan struct{}, 1)}
	d.ctx, d.cancel = context.WithCancel(ctx)
	return d
}

// failure is why one address gave no link.
type failure struct {
	target
	err error
}

// Link returns the best link to the process that serves as a.Peer: QUIC before TCP
// before relayed, then the newest. If there is none it dials a's addresses and the
// book's, and looks on the local network and behind its relays. It waits for
// Config.DialTimeout, or longer if the path has proved slow, and a link that comes
// later still is kept for the next caller. It returns whatever process answers,
// serving or not.
//
// The error is that of ctx, or matches protocol.Unreachable, protocol.WrongPeer,
// protocol.Violation or protocol.BadRequest.
func (h *Host) Link(ctx context.Context, a Address) (*Link, error) {
	h.mu.RLock()
	l := h.find(a)
	h.mu.RUnlock()
	if l != nil {
		return l.want(), nil
	}
	l, r, err := h.joinDial(a)
	if r != nil {
		select {
		case <-r.done:
			l, err = r.outcome(a)
		case <-ctx.Done():
			err = ctx.Err()
		case <-h.ctx.Done():
			err = errHostClosed()
		}
	}
	if err != nil {
		return nil, err
	}
	return l.want(), nil
}

// LinkPatiently is Link for a caller that will not retry. It waits a second time
// for an address that has been silent, which may only be far away.
func (h *Host) LinkPatiently(ctx context.Context, a Address) (*Link, error) {
	l, err := h.Link(ctx, a)
	if errors.Is(err, errNoAnswer) {
		return h.Link(ctx, a)
	}
	return l, err
}

// joinDial returns a link that has just appeared, or else the round to wait for.
func (h *Host) joinDial(a Address) (*Link, *round, error) {
	if a.Peer == h.ID() {
		return nil, nil, errorf(protocol.BadRequest, "%s is this node's own ID; a peer needs a directory, and so an identity, of its own", a.Peer)
	}
	if a.Peer == "" {
		return nil, nil, errorf(protocol.BadRequest, "the address names no peer")
	}
	endpoints := h.waysTo(a)
	h.mu.Lock()
	defer h.mu.Unlock()
	if l := h.find(a); l != nil {
		return l, nil, nil
	}
	d := h.dials[a.Peer]
	switch {
	case h.closed:
		return nil, nil, errHostClosed()
	case d != nil && d.round != nil:
	case len(endpoints) == 0:
		return nil, nil, errorf(protocol.Unreachable, "%w for %s; give one, as in ID@host:port", ErrNoAddress, a.Peer)
	default:
		d = h.startRound(a.Peer, d)
	}
	d.add(endpoints)
	return nil, d.round, nil
}

// waysTo lists every place where a's peer may be.
func (h *Host) waysTo(a Address) []endpoint {
	endpoints := append(endpointsOf(a.Addrs), h.book.lookup(a.Peer)...)
	if h.lan != nil {
		endpoints = append(endpoints, onLAN)
	}
	if !h.isVia(a.Peer) {
		endpoints = append(endpoints, h.via...)
	}
	// A peer behind this very relay says so too.
	return slices.DeleteFunc(endpoints, func(e endpoint) bool { return e.relay == h.ID() })
}

// startRound begins a round of d, or of a new dial if d is nil or over.
func (h *Host) startRound(id PeerID, d *dial) *dial {
	start := time.Now()
	if d != nil {
		start = start.Add(min(max(d.start.Add(dialSpacing).Sub(start), 0), dialSpacing))
	}
	if d == nil || d.ctx.Err() != nil {
		d = newDial(h.ctx, id, OverRelay)
		h.dials[id] = d
		h.tasks.Go(func() {
			h.runDial(d)
			h.forgetDial(d)
		})
	}
	d.round, d.start, d.known = &round{done: make(chan struct{})}, start, nil
	return d
}

func (h *Host) runDial(d *dial) {
	r := race{host: h, dial: d}
	for won := r.run(); won != nil; won = r.run() {
		l := r.openLink(won)
		h.mu.Lock()
		// A waiter may have brought an address since the race last looked.
		if l != nil || len(d.fresh) == 0 {
			d.finish(l, r.failures)
		}
		h.mu.Unlock()
		if d.ctx.Err() != nil {
			return
		}
	}
}

// forgetDial keeps a finished dial for as long as it would delay the next one.
func (h *Host) forgetDial(d *dial) {
	h.mu.RLock()
	start := d.start
	h.mu.RUnlock()
	sleep(h.ctx, time.Until(start.Add(dialSpacing)))
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.dials[d.peer] == d {
		delete(h.dials, d.peer)
	}
}

// dialBeside tries these addresses for a better link than l, unless l ends first.
func (l *Link) dialBeside(at []endpoint) {
	ctx, cancel := context.WithTimeout(l.ctx, max(l.host.dialLimit(l.peer), l.DeadAfter()))
	defer cancel()
	d := newDial(ctx, l.peer, l.kind()-1)
	d.add(at)
	r := race{host: l.host, dial: d}
	if won := r.run(); won != nil {
		r.openLink(won)
	}
}

func (d *dial) add(endpoints []endpoint) {
	for _, e := range endpoints {
		if len(d.known) < maxDialAddrs && !slices.Contains(d.known, e) {
			d.known, d.fresh = append(d.known, e), append(d.fresh, e)
			signal(d.more)
		}
	}
}

// endRound gives the waiters a link, or the reasons why there is none. When the
// host is closing they get that error instead.
func (d *dial) endRound(l *Link, reasons []failure) {
	if r := d.round; r != nil && d.ctx.Err() == nil {
		d.round, r.link, r.reasons = nil, l, reasons
		close(r.done)
	}
}

// finish ends the round and the dial.
func (d *dial) finish(l *Link, reasons []failure) {
	d.endRound(l, reasons)
	d.cancel()
}

// outcome is what the round means to the waiter who asked for a. Another identity
// is final only at an address that this waiter gave: one in the book may just be
// out of date.
func (r *round) outcome(a Address) (*Link, error) {
	if r.link != nil {
		return r.link, nil
	}
	var tried []string
	var silent bool
	for _, f := range r.reasons {
		if _, broken := violationOf(f.err); broken {
			return nil, errorf(protocol.Violation, "%v: %v", f.target, f.err)
		}
		if errors.Is(f.err, protocol.WrongPeer) && a.names(f.given) {
			return nil, errorf(protocol.WrongPeer, "%v: %v, not %s; check the ID and the address", f.target, f.err, a.Peer)
		}
		tried, silent = append(tried, f.String()+": "+f.err.Error()), silent || errors.Is(f.err, errNoAnswer)
	}
	return nil, &dialError{strings.Join(tried, "; "), silent}
}
