package transport

import (
	"sync"
	"sync/atomic"
	"time"

	"github.com/wilco-p2p/wilco/protocol"
)

// atomicDuration is a duration, or a moment given as the link's age.
type atomicDuration struct{ ns atomic.Int64 }

func (d *atomicDuration) get() time.Duration  { return time.Duration(d.ns.Load()) }
func (d *atomicDuration) set(v time.Duration) { d.ns.Store(int64(v)) }

// liveness is what a link knows of its peer's health.
type liveness struct {
	holds    atomic.Int64
	alert    atomic.Bool   // the watch is on its quick timing, so a new hold need not wake it
	held     chan struct{} // wakes the watch
	probeNow chan struct{} // makes it probe at once

	lastRead       atomicDuration // when the last byte arrived
	asked          atomicDuration // the first probe since then
	active         atomicDuration // a stranger's last frame, other than a PONG
	ponged         atomicDuration // our last answer to a PING
	intake         atomicDuration // the last piece of an unfinished frame
	unpromptedPong atomicDuration // our last unprompted PONG, or the start of the intake
	unanswered     atomicDuration // the first whole frame of a call since our last write
	forwarded      atomicDuration // the last byte on a stream of libp2p's, such as a circuit
	measured       atomicDuration // the last sample of the round trip
	uploadingUntil atomicDuration

	stamp          atomic.Uint64
	nonce          atomic.Uint64  // the last that we made
	baseRTT        atomicDuration // in the handshake, when no queue had built up
	rtt, deviation atomicDuration
	raised         atomic.Pointer[raisedLimit]

	pinging sync.Mutex                    // guards pings, and changes to rtt and deviation
	pings   map[chan time.Duration]uint64 // callers of Ping, and their nonces
}

// Hold says that a call waits on the link, until the matching Release. A held
// link that stays silent for DeadAfter is closed.
func (l *Link) Hold() {
	if l.holds.Add(1) == 1 && !l.alert.Load() {
		signal(l.held)
	}
}

// Release undoes one Hold.
func (l *Link) Release() { l.holds.Add(-1) }

// DeadAfter is how long the link may stay silent while it is held. It is at least
// Config.DeadAfter. On a slow path it is the time for a probe to be lost twice and
// then answered, and it doubles for a while after each false verdict (P3).
func (l *Link) DeadAfter() time.Duration {
	measured := protocol.DefaultPingInterval + 3*l.rtt.get() + 4*l.deviation.get()
	return max(l.host.config.DeadAfter, min(measured, maxDeadAfter), l.raised.Load().now())
}

// Suspect reports whether the answer to a probe is overdue.
func (l *Link) Suspect() bool {
	asked := l.asked.get()
	return asked > l.lastRead.get() && l.now()-asked >= max(protocol.DefaultPingInterval, 2*l.RTT())
}

// keepWatch runs the link's watch until the link ends.
func (l *Link) keepWatch() {
	now := l.now()
	w := watch{phase: l.opened.Sub(l.host.started), probed: now, due: now}
	timer := time.NewTimer(0)
	defer timer.Stop()
	sightings := time.NewTicker(bookSeenStep)
	defer sightings.Stop()
	for {
		why := idling
		select {
		case <-timer.C:
		case <-l.held:
			why = holding
		case <-l.probeNow:
			why = suspecting
		case <-sightings.C:
			l.remember()
		case <-l.Done():
			return
		}
		if err := l.check(&w, why); err != nil {
			l.Close(err)
			return
		}
		timer.Reset(w.due - l.now())
	}
}

// refreshInterval is the time between our PINGs on an idle link. Only the side with
// the shorter interval ends up sending them. That is a host with many links, which
// can send them together, or else the dialler.
func (l *Link) refreshInterval() time.Duration {
	const stampsPerGrace = 3
	interval := protocol.DefaultIdleInterval
	if len(l.dialled) > 0 {
		interval -= idleTick
	}
	if l.host.isHub() {
		interval -= 2 * idleTick
	}
	return max(min(interval, l.host.config.Grace/stampsPerGrace), time.Millisecond)
}

// probeSpacing thins out the probes on a long path that is not QUIC's. There a probe
// cannot overtake an earlier one that was lost, and only takes room from the calls.
func (l *Link) probeSpacing() time.Duration {
	if l.kind() == OverQUIC {
		return 0
	}
	return min(l.baseRTT.get(), l.RTT()) / 2
}

func (l *Link) check(w *watch, why cause) error {
	l.alert.Store(false) // Before the holds are read, so that none goes unnoticed.
	if why == idling && l.holds.Load() > 0 {
		why = holding
	}
	lastRead, now := l.lastRead.get(), l.now()
	w.refresh, w.ponged, w.deadAfter = l.refreshInterval(), l.ponged.get(), l.DeadAfter()
	w.spacing = l.probeSpacing()
	if w.deadAfter > l.host.config.DeadAfter {
		w.ponged = 0 // Only PINGs of our own can show that the path is quick again.
	}
	switch w.step(now, lastRead, why) {
	case dead:
		l.host.history.fellSilent(l.peer, silence{l.Hello().Liveness.Instance, l.remote.host, l.opened.Add(lastRead), w.deadAfter})
		return errorf(protocol.Unreachable, "silent for %v", (now - lastRead).Round(100*time.Millisecond))
	case probe:
		if l.asked.get() <= lastRead {
			l.asked.set(now)
		}
		l.ping(l.newNonce())
	case wait:
	}
	l.alert.Store(w.alert)
	if why == idling && l.isStranger() {
		limit := max(strangerIdle, keepInterval+w.deadAfter)
		w.due = min(w.due, l.active.get()+limit)
		if w.due <= now {
			return errorf(protocol.Unreachable, "dropped a stranger that was idle for %v", limit.Round(time.Second))
		}
	}
	return nil
}

// noteRead records that bytes have arrived. While a long frame is arriving it also sends
// unprompted PONGs, because the peer's PINGs may be stuck behind that frame (P4).
func (l *Link) noteRead(midFrame bool) {
	now := l.now()
	l.lastRead.set(now)
	if !midFrame {
		return
	}
	if last := l.intake.get(); last == 0 || now-last > l.DeadAfter() {
		l.unpromptedPong.set(now)
	}
	l.intake.set(now)
	l.pongIfBusy(&l.unpromptedPong)
}

// noteFrame records that a whole frame of a call has arrived. The peer's PINGs can also
// be stuck behind many short frames, and those may draw no answer from us.
func (l *Link) noteFrame() {
	if l.unanswered.get() == 0 {
		l.unanswered.set(l.lastRead.get())
	}
	l.pongIfBusy(&l.unanswered)
}

// pongIfBusy sends an unprompted PONG if bytes have been arriving for a whole ping
// interval after since. It then advances since.
func (l *Link) pongIfBusy(since *atomicDuration) {
	lastRead, from := l.lastRead.get(), since.get()
	if from != 0 && lastRead-from >= protocol.DefaultPingInterval && l.Hello() != nil {
		since.set(lastRead)
		l.Post(&protocol.Pong{Stamp: l.newStamp()})
	}
}
