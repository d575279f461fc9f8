package transport

import (
	"slices"

	"github.com/wilco-p2p/wilco/protocol"
)

// reviewTrust asks the handler afresh, and reports whether the peer is a stranger.
func (l *Link) reviewTrust() bool {
	stranger := !l.wanted.Load() && !l.host.config.Handler.Trusted(l.peer)
	if was := l.stranger.Swap(stranger); stranger && !was {
		l.active.set(l.now())
		l.host.admitStranger(l)
	}
	return stranger
}

// isStranger costs a trusted peer one load. A stranger is reviewed every time,
// so that a new grant applies to its very next frame.
func (l *Link) isStranger() bool { return l.stranger.Load() && l.reviewTrust() }

// want marks a link that this node uses for calls of its own.
func (l *Link) want() *Link {
	if !l.wanted.Load() {
		l.wanted.Store(true)
	}
	return l
}

// pace slows the reading of a stranger's link to its rate limit.
func (l *Link) pace(tokens int) {
	if l.isStranger() {
		_ = l.readLimiter.WaitN(l.ctx, tokens) // It fails only when the link has ended.
	}
}

// admitStranger makes room for l at the cost of the oldest stranger. Trusted
// peers are not counted, so no number of strangers keeps one out.
func (h *Host) admitStranger(l *Link) {
	var oldest *Link
	h.mu.Lock()
	h.strangers = slices.DeleteFunc(h.strangers, func(s *Link) bool { return s == l || !s.stranger.Load() })
	if !l.removed {
		h.strangers = append(h.strangers, l)
	}
	if len(h.strangers) > maxStrangers {
		oldest = h.strangers[0]
		h.strangers = without(h.strangers, oldest)
	}
	h.mu.Unlock()
	if oldest != nil && oldest.isStranger() {
		oldest.Close(errorf(protocol.Unreachable, "dropped to stay within %d links from strangers", maxStrangers))
	}
}
