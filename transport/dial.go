package transport

import (
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/wilco-p2p/wilco/protocol"
)

// dial is one try at all of a peer's addresses, shared by everyone who waits for
// that peer. Host.mu guards it until done is closed; then it no longer changes.
type dial struct {
	peer    PeerID
	start   time.Time
	known   []endpoint    // every address that it has been given
	fresh   []endpoint    // those that the race has yet to take
	more    chan struct{} // signals that there are some
	done    chan struct{}
	over    bool
	link    *Link
	reasons []failure
}

// failure is why one address gave no link.
type failure struct {
	target
	err error
}

// Link returns the best link to the process that serves as a.Peer: direct before
// relayed, then the newest. If there is none it dials a's addresses and the
// book's, and looks on the local network and behind its relays, for about 3 s. It
// returns whatever process answers, serving or not.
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
	l, d, err := h.joinDial(a)
	if d != nil {
		select {
		case <-d.done:
			l, err = d.outcome(a)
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

// joinDial returns a link that has just appeared, or else the dial to wait for.
func (h *Host) joinDial(a Address) (*Link, *dial, error) {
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
	case d != nil && !d.over:
	case len(endpoints) == 0:
		return nil, nil, errorf(protocol.Unreachable, "%w for %s; give one, as in ID@host:port", ErrNoAddress, a.Peer)
	default:
		d = h.startDial(a.Peer, d)
	}
	d.add(endpoints)
	return nil, d, nil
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

func (h *Host) startDial(id PeerID, previous *dial) *dial {
	d := &dial{peer: id, start: time.Now(), more: make(chan struct{}, 1), done: make(chan struct{})}
	if previous != nil {
		d.start = d.start.Add(min(max(previous.start.Add(dialSpacing).Sub(d.start), 0), dialSpacing))
	}
	h.dials[id] = d
	h.tasks.Go(func() {
		h.runDial(d)
		// The entry stays for as long as it would delay the next dial.
		sleep(h.ctx, time.Until(d.start.Add(dialSpacing)))
		h.mu.Lock()
		defer h.mu.Unlock()
		if h.dials[id] == d {
			delete(h.dials, id)
		}
	})
	return d
}

func (h *Host) runDial(d *dial) {
	r := race{host: h, dial: d}
	for sleep(h.ctx, time.Until(d.start)) {
		var l *Link
		if won, ok := r.run(); ok {
			l = r.greet(won)
		}
		h.mu.Lock()
		// A waiter may have brought an address since the race last looked.
		again := l == nil && !d.over && len(d.fresh) > 0
		if !again && !d.over && h.ctx.Err() == nil {
			d.reasons = r.failures
			d.finish(l)
		}
		h.mu.Unlock()
		if !again {
			return
		}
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

func (d *dial) finish(l *Link) {
	if !d.over {
		d.over, d.link = true, l
		close(d.done)
	}
}

// outcome is what the dial means to the waiter who asked for a. Another identity
// is final only at an address that this waiter gave: one in the book may just be
// out of date.
func (d *dial) outcome(a Address) (*Link, error) {
	if d.link != nil {
		return d.link, nil
	}
	var tried []string
	for _, f := range d.reasons {
		if _, broken := breach(f.err); broken {
			return nil, errorf(protocol.Violation, "%v: %v", f.target, f.err)
		}
		if errors.Is(f.err, protocol.WrongPeer) && a.names(f.given) {
			return nil, errorf(protocol.WrongPeer, "%v: %v, not %s; check the ID and the address", f.target, f.err, d.peer)
		}
		tried = append(tried, f.String()+": "+f.err.Error())
	}
	return nil, errorf(protocol.Unreachable, "%s", strings.Join(tried, "; "))
}
