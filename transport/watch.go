package transport

import (
	"time"

	"github.com/wilco-p2p/wilco/protocol"
)

// watch decides when to probe a link and when to give up on it (P3). It has no
// clock: every time is the link's age.
type watch struct {
	refresh   time.Duration // the longest gap between the stamps that we send
	deadAfter time.Duration // the silence that a held link may keep
	spacing   time.Duration // the least gap between probes of a silent link
	phase     time.Duration // the host's age when the link opened
	ponged    time.Duration // when we last sent a PONG, which carries a stamp too
	alert     bool          // the quick timing applies
	since     time.Duration // silence before this is not held against the peer
	probed    time.Duration
	due       time.Duration // when to step next
}

// cause is why a watch is stepped.
type cause int

const (
	idling     cause = iota // no call waits
	holding                 // some call does
	suspecting              // there is reason to think that the peer is gone
)

type verdict int

const (
	wait verdict = iota
	probe
	dead
)

// step judges a link on which the last byte arrived at lastRead.
func (w *watch) step(now, lastRead time.Duration, why cause) verdict {
	// An unanswered probe keeps the watch alert after the calls have left, or a
	// series of short deadlines would never find the link dead.
	alert := why != idling || w.alert && lastRead <= w.probed
	// If we are this late we were paused, and the answer may be waiting unread.
	paused := now-w.due > protocol.DefaultPingInterval
	if paused || alert && !w.alert {
		w.since = now
	}
	w.alert = alert

	// An idle link needs only one side's PINGs. Calls need round trips of our own.
	interval, deadAfter, ponged := protocol.DefaultIdleInterval, max(idleDeadAfter, protocol.DefaultIdleInterval+w.deadAfter), w.ponged
	if alert {
		interval, deadAfter, ponged = protocol.DefaultPingInterval, w.deadAfter, 0
	}
	deadline := max(lastRead, w.since) + deadAfter
	if now >= deadline {
		return dead
	}
	nextProbe := func() time.Duration {
		silent := max(max(lastRead, w.probed)+interval, w.probed+w.spacing)
		return min(silent, w.alignToTick(max(ponged, w.probed)+w.refresh))
	}
	v := wait
	if paused || why == suspecting || now >= nextProbe() {
		v, w.probed = probe, now
	}
	w.due = min(nextProbe(), deadline)
	return v
}

// alignToTick rounds t down to a tick that all the host's links share. Waking an
// idle process costs far more than a PING, so each wake-up should send many.
func (w *watch) alignToTick(t time.Duration) time.Duration {
	return t - (t+w.phase)%min(idleTick, w.refresh/4)
}
