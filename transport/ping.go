package transport

import (
	"context"
	"time"

	"github.com/quic-go/quic-go"

	"github.com/wilco-p2p/wilco/protocol"
)

// Ping measures one round trip, and holds the link meanwhile.
func (l *Link) Ping(ctx context.Context) (time.Duration, error) {
	l.Hold()
	defer l.Release()
	nonce, answer := l.newNonce(), make(chan time.Duration, 1)
	l.pinging.Lock()
	if l.pings == nil {
		l.pings = map[chan time.Duration]uint64{}
	}
	l.pings[answer] = nonce
	l.pinging.Unlock()
	l.ping(nonce)
	select {
	case rtt := <-answer:
		return rtt, nil
	case <-l.Done():
		return 0, l.Err()
	case <-ctx.Done():
		l.pinging.Lock()
		defer l.pinging.Unlock()
		delete(l.pings, answer)
		return 0, ctx.Err()
	}
}

// verify pings the peer, and reports whether the link is still open once the peer
// has answered or has had its time.
func (l *Link) verify(ctx context.Context) bool {
	ctx, cancel := context.WithTimeout(ctx, l.DeadAfter()+protocol.DefaultPingInterval)
	defer cancel()
	_, _ = l.Ping(ctx) // A link that is only busy may answer later.
	return l.Err() == nil
}

// RTT is the smoothed round-trip time.
func (l *Link) RTT() time.Duration { return l.rtt.get() }

// Patience is how long to wait for an answer before asking again: twice the tail
// of the round trips, from 1 s to 30 s.
func (l *Link) Patience() time.Duration {
	return min(max(2*(l.rtt.get()+4*l.deviation.get()), minAnswerTimeout), maxAnswerTimeout)
}

// Stamp is the peer's newest stamp, for a REQUEST to echo (P5).
func (l *Link) Stamp() uint64 { return l.stamp.Load() }

// Fresh reports whether we made stamp within the grace. If not, a PING with a new
// one is queued ahead of the refusal (P6).
func (l *Link) Fresh(stamp uint64) bool {
	now := l.newStamp()
	if stamp != 0 && stamp <= now && time.Duration(now-stamp)*time.Millisecond < l.host.config.Grace {
		return true
	}
	l.ping(l.newNonce())
	return false
}

// Stamps and nonces are the link's age, counted from 1, so neither needs a record.
func (l *Link) newStamp() uint64 { return uint64(l.now()/time.Millisecond) + 1 }

// newNonce exceeds every earlier nonce, so that a PONG says which PINGs came before it.
func (l *Link) newNonce() uint64 {
	now := uint64(l.now()/time.Microsecond) + 1
	for {
		last := l.nonce.Load()
		if next := max(now, last+1); l.nonce.CompareAndSwap(last, next) {
			return next
		}
	}
}

func (l *Link) noteStamp(stamp uint64) {
	if stamp != 0 {
		l.stamp.Store(stamp)
	}
}

func (l *Link) ping(nonce uint64) {
	var padding [protocol.PingPadding]byte
	l.post(&protocol.Ping{Nonce: nonce, Stamp: l.newStamp()}, padding[:])
}

func (l *Link) onPing(f *protocol.Ping) {
	l.noteStamp(f.Stamp)
	l.ponged.set(l.now())
	if l.host.relay != nil {
		l.announceMove()
	}
	l.Post(&protocol.Pong{Nonce: f.Nonce, Stamp: l.newStamp()})
}

func (l *Link) onPong(f *protocol.Pong) {
	l.noteStamp(f.Stamp)
	if f.Nonce == 0 {
		// On a long path a body, and so these signs of it, come in bursts a round trip apart.
		l.uploadingUntil.set(l.now() + max(intakeMemory, 2*l.baseRTT.get()))
		return
	}
	now := l.newNonce()
	if f.Nonce > now {
		return
	}
	rtt := time.Duration(max(now-f.Nonce, 1)) * time.Microsecond
	defer l.acknowledge(f.Nonce) // once the round trip has been measured
	l.pinging.Lock()
	defer l.pinging.Unlock()
	l.measure(rtt)
	for answer, nonce := range l.pings {
		if nonce <= f.Nonce { // A peer may drop a stranger's PING and answer a later one.
			answer <- rtt
			delete(l.pings, answer)
		}
	}
}

// seedRTT takes the first estimate from the handshake.
func (l *Link) seedRTT() {
	var sample time.Duration
	var qc *quic.Conn
	if c, ok := l.conn.(upgraded); ok {
		sample = c.rtt
	} else if l.Relayed() {
		sample = l.circuit.rtt
	} else if l.conn.As(&qc) {
		sample = qc.ConnectionStats().SmoothedRTT
	}
	l.baseRTT.set(sample)
	l.restartRTT(sample)
}

func (l *Link) restartRTT(sample time.Duration) {
	l.rtt.set(sample)
	l.deviation.set(sample / 2)
}

// measure smooths round trips as RFC 6298 does. An idle or streaming link is pinged
// rarely, and would otherwise remember one slow answer for minutes.
func (l *Link) measure(sample time.Duration) {
	rtt, deviation := l.rtt.get(), l.deviation.get()
	now, last := l.now(), l.measured.get()
	l.measured.set(now)
	if now-last > rttMemory+sample {
		l.restartRTT(sample)
		return
	}
	l.deviation.set(deviation + ((rtt-sample).Abs()-deviation)/4)
	l.rtt.set(rtt + (sample-rtt)/8)
}
