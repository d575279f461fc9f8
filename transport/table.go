package transport

import (
	"slices"

	"github.com/wilco-p2p/wilco/protocol"
)

// table holds every connection that is not closed. Host.mu guards it.
type table struct {
	peers     map[PeerID]*peerLinks
	strangers []*Link // oldest first; some may have been trusted since
}

type peerLinks struct {
	greeting []*Link // waiting for HELLO
	linked   []*Link // oldest first
	best     *Link   // the best of those that lead to a serving process
}

func (p *peerLinks) chooseBest() {
	p.best = nil
	for _, l := range p.linked {
		if l.serves() && (p.best == nil || l.kind() <= p.best.kind()) {
			p.best = l
		}
	}
}

// probeNewest probes the peer's newest links to a serving process. A peer has only one
// such process, so a new link suggests that the process behind the others has died.
func (p *peerLinks) probeNewest() {
	left := maxProbedLinks
	for _, l := range slices.Backward(p.linked) {
		if left > 0 && l.serves() {
			signal(l.probeNow)
			left--
		}
	}
}

func (t *table) all() []*Link {
	var links []*Link
	for _, p := range t.peers {
		links = append(append(links, p.greeting...), p.linked...)
	}
	return links
}

// find returns the link to use for a. That is the best link to a serving process or,
// if there is none, a link that we dialled at the address that a would dial again.
func (t *table) find(a Address) *Link {
	p := t.peers[a.Peer]
	if p == nil {
		return nil
	}
	if p.best != nil {
		return p.best
	}
	for _, l := range p.linked {
		if len(l.dialled) > 0 && (len(a.Addrs) == 0 || a.names(l.dialled[0])) {
			return l
		}
	}
	return nil
}

// serving is the best link to the process that serves as id, or nil.
func (h *Host) serving(id PeerID) *Link {
	h.mu.RLock()
	defer h.mu.RUnlock()
	if p := h.peers[id]; p != nil {
		return p.best
	}
	return nil
}

func (h *Host) isHub() bool {
	h.mu.RLock()
	defer h.mu.RUnlock()
	return len(h.peers) >= hubPeers
}

// Links lists the links that are open.
func (h *Host) Links() []*Link {
	h.mu.RLock()
	defer h.mu.RUnlock()
	var links []*Link
	for _, p := range h.peers {
		links = append(links, p.linked...)
	}
	return links
}

// open starts a link on an authenticated connection. dialled is the address by
// which we reached it, if we did. The link is closed if there is no room for it.
func (h *Host) open(c conn, dialled []endpoint) *Link {
	l := newLink(h, c, dialled)
	l.start()
	return l
}

func (l *Link) start() {
	h := l.host
	if err := h.enter(l); err != nil {
		l.Close(err)
	}
	l.reviewTrust()
	if b, ok := l.conn.Scope().(*connScope); ok {
		b.link.Store(l)
	}
	h.tasks.Go(l.run)
}

func (h *Host) enter(l *Link) error {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.closed {
		return errHostClosed()
	}
	p := h.peers[l.peer]
	if p == nil {
		p = new(peerLinks)
		h.peers[l.peer] = p
	}
	if len(p.greeting)+len(p.linked) >= maxLinksPerPeer {
		return errorf(protocol.Unreachable, "the peer already has %d links, which is the limit", maxLinksPerPeer)
	}
	p.greeting = append(p.greeting, l)
	return nil
}

// publish lets Link return l, which ends any dial to its peer.
func (h *Host) publish(l *Link) {
	h.mu.Lock()
	defer h.mu.Unlock()
	p := h.peers[l.peer]
	if p == nil || !slices.Contains(p.greeting, l) {
		return
	}
	if l.serves() {
		p.probeNewest()
		if d := h.dials[l.peer]; d != nil {
			d.finish(l, nil)
		}
	}
	p.greeting, p.linked = without(p.greeting, l), append(p.linked, l)
	p.chooseBest()
	for _, other := range p.linked {
		if len(other.dialled) > 0 && p.best == l && l.kind() < other.kind() {
			signal(other.betterLink)
		}
	}
}

func (h *Host) remove(l *Link) {
	h.mu.Lock()
	defer h.mu.Unlock()
	l.removed = true
	h.strangers = without(h.strangers, l)
	if p := h.peers[l.peer]; p != nil {
		p.greeting, p.linked = without(p.greeting, l), without(p.linked, l)
		p.chooseBest()
		if len(p.greeting)+len(p.linked) == 0 {
			delete(h.peers, l.peer)
		}
	}
}

func without[T comparable](list []T, item T) []T {
	return slices.DeleteFunc(list, func(other T) bool { return other == item })
}
