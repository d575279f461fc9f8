package transport

import (
	"bytes"
	"context"
	"io"
	"runtime"

	"github.com/libp2p/go-libp2p/core/network"

	"github.com/wilco-p2p/wilco/protocol"
)

// batcher gathers small frames while the last batch is written. Link.mu guards it.
type batcher struct {
	gate
	pending *bytes.Buffer // nil when there is nothing to write
	wake    chan struct{}
}

// Send queues a frame, and waits only while the link's queue is full. After an
// error no byte of the frame will ever be sent; without one it may still be lost
// with the link.
//
// f may be reused when Send returns, but body must never change. Frames with
// bodies up to 16 KiB arrive in order. Larger ones travel beside them, and never
// hold them up.
func (l *Link) Send(ctx context.Context, f protocol.Frame, body []byte) error {
	if limit := l.Hello().MaxBody(); len(body) > limit {
		return errorf(protocol.TooLarge, "%v has a body of %d bytes; the peer's limit is %d", f.Type(), len(body), limit)
	}
	if len(body) > maxSmallBody {
		return l.sendBulk(ctx, f, body)
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if err := l.pass(ctx, &l.control.gate); err != nil {
		return err
	}
	return l.batch(f, body)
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
	for last := false; !last; {
		<-l.control.wake
		runtime.Gosched() // Senders that are ready to run join this batch.
		var batch *bytes.Buffer
		if batch, last = l.takeBatch(); batch == nil {
			continue
		}
		l.unanswered.set(0)
		if _, err := w.Write(batch.Bytes()); err != nil {
			l.Close(streamError(err))
			return
		}
		if batch.Cap() <= 4*controlWindow {
			batch.Reset()
			l.host.batches.Put(batch)
		}
	}
	l.bulk.writers.Wait() // The peer hangs up at the end of this stream.
	_ = s.CloseWrite()
}

func (l *Link) takeBatch() (batch *bytes.Buffer, last bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	c := &l.control
	batch, c.pending = c.pending, nil
	c.release(c.queued)
	return batch, l.err != nil
}
