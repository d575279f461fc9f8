package transport

import (
	"bytes"
	"context"
	"io"
	"runtime"
	"time"

	"github.com/libp2p/go-libp2p/core/network"

	"github.com/wilco-p2p/wilco/protocol"
)

// Once a frame is in a batch, it can be neither withdrawn nor given a newer stamp. So
// the queue holds only about what the link carries in batchTime, and other senders wait.
const (
	batchTime        = 100 * time.Millisecond
	minControlWindow = 4 << 10
	// After this long with nothing to write, the link's speed is measured afresh.
	controlWindowLife = time.Second
)

// batcher gathers small frames while the last batch is written. Link.mu guards it.
type batcher struct {
	backpressure
	pending *bytes.Buffer // nil when there is nothing to write
	wake    chan struct{}

	// writing is when the write in progress began. After a slow write, the link counts
	// as backlogged until slowUntil. Both are ages of the link, and need no lock.
	writing, slowUntil atomicDuration
}

// Backlogged reports whether small frames are being held up on their way out, or
// were held up so recently that they may not have been answered yet.
func (l *Link) Backlogged() bool {
	now, writing := l.now(), l.control.writing.get()
	return writing != 0 && now-writing > batchTime || now < l.control.slowUntil.get() || l.flightIsSlow()
}

// Send queues a frame, and waits while the link's queue is full. After an error
// no byte of the frame will ever be sent; without one it may still be lost with
// the link. Frames with bodies up to protocol.MaxSmallBody arrive in order. Larger
// ones travel beside them, and never hold them up.
//
// A REQUEST waits until its header can be written, and Send then renews its stamp
// and takes the wait off its time remaining. Any other large frame is dropped if
// the deadline of ctx passes before its turn.
//
// f may be reused when Send returns, and so may the body of a REQUEST. Any other
// body must not change until Flush has returned.
func (l *Link) Send(ctx context.Context, f protocol.Frame, body []byte) error {
	if limit := l.Hello().MaxBody(); len(body) > limit {
		return errorf(protocol.TooLarge, "%v has a body of %d bytes; the peer's limit is %d", f.Type(), len(body), limit)
	}
	if IsBulk(body) {
		return l.sendBulk(ctx, f, body)
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.flight != nil {
		if cost := flightCost(f, body); cost > 0 {
			return l.sendInFlight(ctx, f, body, cost)
		}
	}
	return l.sendSmall(ctx, f, body)
}

// sendSmall adds a frame to a batch that has room for it. l.mu is held.
func (l *Link) sendSmall(ctx context.Context, f protocol.Frame, body []byte) error {
	if l.err == nil && l.control.clear() {
		return l.batch(f, body)
	}
	since := l.now()
	if err := l.waitForRoom(ctx, &l.control.backpressure); err != nil {
		return err
	}
	if r, ok := f.(*protocol.Request); ok {
		l.refresh(r, since)
	}
	return l.batch(f, body)
}

// IsBulk reports whether a frame with this body travels on a bulk stream.
func IsBulk(body []byte) bool { return len(body) > protocol.MaxSmallBody }

// refresh brings up to date a REQUEST that has waited since the given age of the link (C1, P5).
func (l *Link) refresh(r *protocol.Request, since time.Duration) {
	if waited := l.now() - since; waited >= time.Millisecond {
		r.Remaining = protocol.ToMillis(max(r.Remaining.Duration()-waited, time.Millisecond))
		r.Stamp = l.Stamp()
	}
}

// Post queues a frame that has no body, in order with those of Send, and never
// waits. If the frame cannot be queued the link closes.
func (l *Link) Post(f protocol.Frame) { l.post(f, nil) }

func (l *Link) post(f protocol.Frame, body []byte) {
	limit := maxBacklog
	if l.stranger.Load() && !l.wanted.Load() {
		limit = maxStrangerBacklog
	}
	var err error
	l.mu.Lock()
	switch {
	case l.err != nil:
	case l.control.queued > limit:
		err = errorf(protocol.Unreachable, "the peer is not reading: over %d bytes wait for it", limit)
	default:
		err = l.batch(f, body)
	}
	l.mu.Unlock()
	if err != nil {
		l.Close(err)
	}
}

// batch adds a frame to the next write. l.mu is held.
func (l *Link) batch(f protocol.Frame, body []byte) error {
	c := &l.control
	if c.pending == nil {
		c.pending = l.host.batches.Get().(*bytes.Buffer)
		signal(c.wake)
	}
	if err := protocol.Encode(c.pending, f, len(body)); err != nil {
		return err
	}
	c.pending.Write(body)
	c.queued = c.pending.Len()
	return nil
}

// writeControl writes batches to the control stream s through w, and ends the
// stream after the link's last frame.
func (l *Link) writeControl(s network.MuxedStream, w io.Writer) {
	window, wrote := minControlWindow, time.Duration(0)
	for last := false; !last; {
		<-l.control.wake
		runtime.Gosched() // Senders that are ready to run join this batch.
		began := l.now()
		if began-wrote > controlWindowLife {
			window = minControlWindow
		}
		var batch *bytes.Buffer
		if batch, last = l.takeBatch(window); batch == nil {
			continue
		}
		l.unanswered.set(0)
		l.control.writing.set(began)
		if _, err := w.Write(batch.Bytes()); err != nil {
			l.Close(streamError(err))
			return
		}
		wrote = l.now()
		window = nextWindow(window, batch.Len(), wrote-began)
		if wrote-began > batchTime {
			l.control.slowUntil.set(wrote + l.Patience())
		}
		l.control.writing.set(0)
		if batch.Cap() <= 4*controlWindow {
			batch.Reset()
			l.host.batches.Put(batch)
		}
	}
	l.bulk.writers.Wait() // The peer hangs up at the end of this stream.
	_ = s.CloseWrite()
}

// nextWindow is how much may be queued, given that a batch of size bytes took that long to write.
func nextWindow(window, size int, took time.Duration) int {
	switch {
	case took > batchTime:
		window = min(window, int(float64(size)*batchTime.Seconds()/took.Seconds()))
	case size >= window:
		window *= 2
	}
	return min(max(window, minControlWindow), controlWindow)
}

// takeBatch empties the queue, and sets its limit to window bytes.
func (l *Link) takeBatch(window int) (batch *bytes.Buffer, last bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	c := &l.control
	batch, c.pending, c.limit = c.pending, nil, window
	c.release(c.queued)
	return batch, l.err != nil
}
