package transport

import (
	"cmp"
	"context"
	"io"
	"time"

	"github.com/wilco-p2p/wilco/protocol"
)

// A write to a yamux stream returns long before its bytes arrive. They wait in yamux,
// in the kernel and at a relay, in one queue for all streams, where on a slow path
// stamps grow stale in both directions. So a link that is not on QUIC has a window of
// its own (C1). A PING joins that same queue, and its PONG acknowledges what was ahead.
const (
	// Less than this leaves a long path idle while a loss is repaired.
	minFlightWindow = 64 << 10
	maxFlightWindow = bulkWindow
	// The window holds what the path carries in this fraction of the grace. That
	// leaves as much for the stamp's way here, and as much again for losses.
	flightsPerGrace = 3
	// Until it is measured, a path is taken to carry this much in each round trip,
	// as it would if it lost about one packet in ten.
	assumedPerTrip = 4 << 10
	// A path that has never had this much in flight is still in slow start.
	maxAssumedWindow = 256 << 10
	marksPerWindow   = 8
	// frameCost stands for a frame's prefix and header.
	frameCost = 128
	// A large body is written in pieces, so that the streams share the window.
	maxPiece = 256 << 10
)

// flight limits the bytes that the peer has not yet acknowledged. Link.mu guards it.
type flight struct {
	backpressure
	measured int    // the window that the marks have shown to be right, or zero
	marked   int    // bytes that the marks cover
	unmarked int    // bytes that were sent after the last mark
	marks    []mark // unanswered, oldest first
}

// mark is a PING that acknowledges the bytes sent between the previous mark and it.
type mark struct {
	nonce uint64
	sent  time.Duration // the link's age
	bytes int
	ahead int           // all that was unacknowledged when it was sent
	since time.Duration // when the oldest mark among those bytes was sent
}

// newFlight returns nil for a link on QUIC, whose writes wait for the path.
func (l *Link) newFlight() *flight {
	if l.kind() == OverQUIC {
		return nil
	}
	return &flight{backpressure: newBackpressure(flightWindow(0, l.RTT(), l.flightTime()))}
}

// flightTime is the longest that a mark should take to be answered.
func (l *Link) flightTime() time.Duration {
	grace := protocol.DefaultGrace
	if hello := l.Hello(); hello != nil {
		grace = cmp.Or(hello.Retention.Grace.Duration(), grace)
	}
	return min(grace, l.host.config.Grace, protocol.DefaultGrace) / flightsPerGrace
}

// flightWindow is the measured window, or the assumed one if that is larger.
func flightWindow(measured int, rtt, target time.Duration) int {
	return max(measured, min(carriedIn(target, assumedPerTrip, rtt), maxAssumedWindow), minFlightWindow)
}

// carriedIn is what a path that took so long over n bytes carries in the target time.
func carriedIn(target time.Duration, n int, took time.Duration) int {
	return int(min(float64(n)*float64(target)/float64(max(took, 1)), maxFlightWindow))
}

// flightCost is what a small frame takes of the window. An ATTACH, a CANCEL or any
// other frame that has neither a stamp nor a body takes nothing, and does not wait.
func flightCost(f protocol.Frame, body []byte) int {
	if len(body) == 0 && f.Type() != protocol.TypeRequest {
		return 0
	}
	return frameCost + len(body)
}

// sendInFlight queues a small frame once the window has room. l.mu is held.
func (l *Link) sendInFlight(ctx context.Context, f protocol.Frame, body []byte, cost int) error {
	w := l.flight
	if !w.clear() {
		since := l.now()
		if err := l.waitForRoom(ctx, &w.backpressure); err != nil {
			return err
		}
		if r, ok := f.(*protocol.Request); ok {
			l.refresh(r, since)
		}
	}
	w.queued += cost // It may yet wait for a batch, and others must not take its room.
	if err := l.sendSmall(ctx, f, body); err != nil {
		w.release(cost)
		return err
	}
	l.noteSent(cost)
	return nil
}

// awaitFlight waits for room in the window, if there is one. A link that has ended
// hears no more PONGs, and flushes without them. l.mu is held.
func (l *Link) awaitFlight() {
	if l.flight != nil {
		_ = l.waitForRoom(context.Background(), &l.flight.backpressure)
	}
}

// writePiece writes the start of body once the window has room, and returns its length.
func (l *Link) writePiece(to io.Writer, body []byte) (int, error) {
	w := l.flight
	if w == nil {
		return to.Write(body)
	}
	l.mu.Lock()
	l.awaitFlight()
	// Streams that the peer has stopped reading then hold at most half of the window.
	n := min(len(body), w.limit/(2*maxBulkStreams), maxPiece)
	w.queued += n
	l.mu.Unlock()
	_, err := to.Write(body[:n])
	l.mu.Lock()
	defer l.mu.Unlock()
	l.noteSent(n) // Only now, or the mark could overtake the piece.
	return n, err
}

// noteSent sends a mark if, with n bytes more, one is due. l.mu is held.
func (l *Link) noteSent(n int) {
	w := l.flight
	w.unmarked += n
	if w.unmarked < w.limit/marksPerWindow || l.err != nil {
		return
	}
	w.marked += w.unmarked
	m := mark{nonce: l.newNonce(), sent: l.now(), bytes: w.unmarked, ahead: w.marked}
	m.since = m.sent
	if len(w.marks) > 0 {
		m.since = w.marks[0].sent
	}
	w.marks, w.unmarked = append(w.marks, m), 0
	var padding [protocol.PingPadding]byte
	_ = l.batch(&protocol.Ping{Nonce: m.nonce, Stamp: l.newStamp()}, padding[:]) // A PING always fits.
}

// acknowledge frees what was sent before the PING with this nonce, and resizes the
// window. A later PING answers for a mark that the peer dropped (P1).
func (l *Link) acknowledge(nonce uint64) {
	w := l.flight
	if w == nil {
		return
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	target, freed := l.flightTime(), 0
	for len(w.marks) > 0 && w.marks[0].nonce <= nonce {
		m := w.marks[0]
		w.marks, freed = w.marks[1:], freed+m.bytes
		switch now := l.now(); {
		case now-m.sent > target:
			w.measured = min(w.measured, carriedIn(target, m.ahead, now-m.sent))
		case m.ahead >= w.limit/2: // Less than that may have trickled out long before the mark.
			// PONGs come in bunches, so some of what was ahead may have arrived already.
			w.measured = max(w.measured, carriedIn(target, m.ahead, now-m.since))
		}
	}
	w.limit = flightWindow(w.measured, l.RTT(), target)
	w.marked -= freed
	w.release(freed)
	l.noteSent(0) // A smaller window may be full of bytes that have no mark.
}

// flightIsSlow reports whether the peer has been slow to acknowledge what was sent.
func (l *Link) flightIsSlow() bool {
	if l.flight == nil {
		return false
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	marks := l.flight.marks
	return len(marks) > 0 && l.now()-marks[0].sent > l.baseRTT.get()+batchTime
}
