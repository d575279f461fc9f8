package transport

import (
	"slices"
	"time"

	"github.com/wilco-p2p/wilco/protocol"
)

var errSuperseded = errorf(protocol.Unreachable, "a better link took its place")

// kind is what carries the link. A smaller kind is a better one.
func (l *Link) kind() PathKind {
	if l.Relayed() {
		return OverRelay
	}
	return l.remote.kind()
}

// Superseded reports whether Host.Link now returns a better link to the same
// ledger: a direct one if l is relayed, or one on QUIC if l is on TCP. Calls should
// move there: l closes soon after they have.
func (l *Link) Superseded() bool {
	if l.kind() == OverQUIC {
		return false
	}
	best := l.host.serving(l.peer)
	// A better link that has been silent since l opened may be why l was made.
	return best != nil && best.kind() < l.kind() && best.Hello().Ledger == l.Hello().Ledger &&
		best.opened.Add(best.lastRead.get()).After(l.opened)
}

// upgradable reports whether this end has a part in replacing the link.
func (l *Link) upgradable() bool {
	if l.Relayed() {
		return !l.host.config.StayRelayed
	}
	return l.remote.tcp && len(l.dialled) > 0 && l.serves()
}

// upgrade keeps trying to replace a link that is relayed or on TCP. The end that
// accepted a relayed link starts the hole punching, as DCUtR has it. The end that
// dialled tries the peer's better addresses, and closes the link once it is
// superseded and out of use. What is queued on it is still delivered.
func (l *Link) upgrade() {
	dialler, try, wait := len(l.dialled) > 0, l.punch, time.Duration(0)
	if dialler {
		try, wait = l.dialBetter, handoverTime
	}
	for pause := minUpgradePause; ; pause = min(2*pause, maxUpgradePause) {
		select {
		case <-time.After(wait):
		case <-l.betterLink:
		case <-l.Done():
			return
		}
		if !l.Superseded() && !l.isStranger() {
			try()
		}
		// The peer's own calls get a round trip or two to move.
		for dialler && l.Superseded() && sleep(l.ctx, max(handoverTime, 2*l.RTT())) {
			if !l.inUse() && l.Superseded() {
				l.end(errSuperseded, nil, flushLinger)
			}
		}
		wait = pause
	}
}

// inUse reports whether closing the link would cut a call of ours or a circuit.
// Arriving bytes do not count: they may be copies of a stream that has moved.
func (l *Link) inUse() bool {
	carriesCircuit := !l.Relayed() && l.forwarded.get() != 0 && l.now()-l.forwarded.get() < idleDeadAfter
	return l.holds.Load() > 0 || carriesCircuit
}

// dialBetter races the peer's addresses that would give a better link. TCP can win
// a dial just because a packet was lost. A link on TCP tries only what its dial
// knew, so an address that was given for TCP alone stays on TCP.
func (l *Link) dialBetter() {
	at := l.alternatives
	if l.Relayed() {
		at = slices.Concat(at, l.host.book.lookup(l.peer))
	}
	l.dialBeside(at)
}
