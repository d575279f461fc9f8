package transport

import (
	"bytes"
	"cmp"
	"context"
	"io"
	"slices"
	"sync"
	"time"

	mss "github.com/multiformats/go-multistream"

	"github.com/wilco-p2p/wilco/protocol"
)

// bulkPool is a link's pool of bulk streams (L6). Link.mu guards it and its streams.
type bulkPool struct {
	backpressure
	open    []*bulkStream
	writers sync.WaitGroup
}

// bulkStream is the send queue of one bulk stream that we opened.
type bulkStream struct {
	frames []*bulkFrame // the first is being written
	queued int          // bytes
	wake   chan struct{}
}

// bulkFrame is a frame with a large body.
type bulkFrame struct {
	id           protocol.ID
	header, body []byte
	// deadline, unless it is zero, is when nobody wants the frame any more.
	deadline time.Time
	// gone is made by Flush, and closed when the frame has been written or dropped.
	gone chan struct{}

	// A REQUEST gets its header when its turn comes, and started is then closed.
	request *protocol.Request
	since   time.Duration // the link's age when it was given to Send
	over    func() error  // the Err of its call's context
	started chan struct{}
}

func (l *Link) sendBulk(ctx context.Context, f protocol.Frame, body []byte) error {
	p := &bulkFrame{body: body}
	p.deadline, _ = ctx.Deadline()
	switch f := f.(type) {
	case *protocol.Request:
		p.id, p.request, p.since, p.started = f.ID, f, l.now(), make(chan struct{})
		p.over = ctx.Err
	case *protocol.Chunk:
		p.id = f.ID
	case *protocol.Result:
		p.id = f.ID
	default:
		return errorf(protocol.TooLarge, "%v has a body of %d bytes; the limit is %d", f.Type(), len(body), protocol.MaxSmallBody)
	}
	if err := p.encode(f); err != nil {
		return err
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if err := l.waitForRoom(ctx, &l.bulk.backpressure); err != nil {
		return err
	}
	l.bulk.queued += len(body)
	if p.request != nil {
		// A call may end, and its caller reuse the body, while the body is being written.
		l.mu.Unlock()
		p.body = bytes.Clone(body)
		l.mu.Lock()
		if l.err != nil {
			return l.err
		}
	}
	stream := l.bulkStreamFor(p.id)
	stream.frames = append(stream.frames, p)
	stream.queued += len(body)
	signal(stream.wake)
	if p.request == nil {
		return nil
	}
	err := l.await(ctx, nil, p.started)
	if p.request == nil {
		return nil // It has started, whatever else has happened.
	}
	l.dropBulkFrame(stream, p)
	return err
}

func (p *bulkFrame) encode(f protocol.Frame) error {
	var header bytes.Buffer
	err := protocol.Encode(&header, f, len(p.body))
	if err == nil {
		p.header = header.Bytes()
	}
	return err
}

// unwanted reports whether the frame's call is over.
func (p *bulkFrame) unwanted() bool {
	if p.request != nil {
		return p.over() != nil
	}
	return !p.deadline.IsZero() && time.Now().After(p.deadline)
}

// Flush waits until the link holds no large body of the request id, or has closed.
func (l *Link) Flush(ctx context.Context, id protocol.ID) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, stream := range l.bulk.open {
		for _, p := range slices.Backward(stream.frames) {
			if p.id != id {
				continue
			}
			if p.gone == nil {
				p.gone = make(chan struct{})
			}
			return l.await(ctx, nil, p.gone)
		}
	}
	return nil
}

// bulkStreamFor keeps one request's frames on one stream, so that they stay in order.
// It gives each other request a stream of its own, until the pool is at its limit.
func (l *Link) bulkStreamFor(id protocol.ID) *bulkStream {
	open := l.bulk.open
	for _, stream := range open {
		if slices.ContainsFunc(stream.frames, func(p *bulkFrame) bool { return p.id == id }) {
			return stream
		}
	}
	limit := maxBulkStreams
	if len(l.dialled) > 0 && !l.Hello().Trusted {
		limit = maxStrangerStreams / 2
	}
	if len(open) > 0 {
		shortest := slices.MinFunc(open, func(a, b *bulkStream) int { return cmp.Compare(a.queued, b.queued) })
		if shortest.queued == 0 || len(open) >= limit {
			return shortest
		}
	}
	added := &bulkStream{wake: make(chan struct{}, 1)}
	l.bulk.open = append(l.bulk.open, added)
	l.bulk.writers.Add(1)
	l.tasks.Go(func() {
		defer l.bulk.writers.Done()
		if err := l.writeBulk(added); err != nil {
			l.Close(streamError(err))
		}
	})
	return added
}

// writeBulk returns nil when the stream has retired and the peer has read all of it.
func (l *Link) writeBulk(stream *bulkStream) error {
	s, err := l.conn.OpenStream(context.Background()) // Closing the connection ends the wait.
	if err != nil {
		return err
	}
	rw := mss.NewMSSelect(s, protocol.Name)
	read := make(chan struct{})
	l.tasks.Go(func() {
		defer close(read)
		if _, err := io.Copy(io.Discard, rw); err != nil {
			l.Close(streamError(err)) // L7
		}
	})
	for {
		p := l.nextBulkFrame(stream)
		if p == nil {
			break
		}
		if err := l.writeBulkFrame(rw, p); err != nil {
			return err
		}
		l.mu.Lock()
		l.dropBulkFrame(stream, p)
		l.mu.Unlock()
	}
	if err := s.CloseWrite(); err != nil {
		return err
	}
	<-read
	return nil
}

func (l *Link) writeBulkFrame(w io.Writer, p *bulkFrame) error {
	_, err := w.Write(p.header)
	for rest := p.body; err == nil && len(rest) > 0; {
		var n int
		n, err = l.writePiece(w, rest)
		rest = rest[n:]
	}
	return err
}

// nextBulkFrame waits for a frame that is still wanted. If none comes, or none can,
// it retires the stream and returns nil.
func (l *Link) nextBulkFrame(stream *bulkStream) *bulkFrame {
	l.mu.Lock()
	defer l.mu.Unlock()
	for l.awaitBulkFrame(stream) {
		l.awaitFlight()
		if len(stream.frames) == 0 {
			continue // Its sender gave up meanwhile.
		}
		p := stream.frames[0]
		if p.unwanted() {
			l.dropBulkFrame(stream, p)
			continue
		}
		if r := p.request; r != nil {
			l.refresh(r, p.since)
			_ = p.encode(r) // If a longer stamp does not fit, the old header stands.
			p.request = nil
			close(p.started)
		}
		return p
	}
	l.bulk.open = without(l.bulk.open, stream)
	return nil
}

// awaitBulkFrame reports whether the stream has a frame, or gets one before it has
// been idle for too long. l.mu is held.
func (l *Link) awaitBulkFrame(stream *bulkStream) bool {
	if len(stream.frames) == 0 {
		idle, cancel := context.WithTimeout(context.Background(), bulkStreamIdle)
		defer cancel()
		for len(stream.frames) == 0 && l.await(idle, nil, stream.wake) == nil { //nolint:revive // The wait is the body.
		}
	}
	return len(stream.frames) > 0
}

// dropBulkFrame takes p out of its stream, if it is still there. l.mu is held.
func (l *Link) dropBulkFrame(stream *bulkStream, p *bulkFrame) {
	i := slices.Index(stream.frames, p)
	if i < 0 {
		return
	}
	stream.frames = slices.Delete(stream.frames, i, i+1)
	stream.queued -= len(p.body)
	l.bulk.release(len(p.body))
	if p.gone != nil {
		close(p.gone)
	}
}

// Uploading reports whether a large body is still being written, or the peer
// recently said that it is reading one.
func (l *Link) Uploading() bool {
	if l.now() < l.uploadingUntil.get() {
		return true
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.err == nil && l.bulk.queued > 0
}

// Downloading reports whether long frames are still coming in.
func (l *Link) Downloading() bool {
	last := l.intake.get()
	return last != 0 && l.now()-last < l.DeadAfter()
}
