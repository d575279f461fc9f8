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

// lanes is a link's pool of bulk streams (L6). Link.mu guards it and its lanes.
type lanes struct {
	gate
	open    []*lane
	writers sync.WaitGroup
}

// lane is one bulk stream that we opened.
type lane struct {
	parcels []*parcel // the first is being written
	queued  int       // bytes
	wake    chan struct{}
}

// parcel is a frame with a large body.
type parcel struct {
	id           protocol.ID
	header, body []byte
	// deadline, unless it is zero, is when nobody wants the frame any more.
	deadline time.Time
	// gone is made by Flush, and closed when the lane lets go of the parcel.
	gone chan struct{}

	// A REQUEST gets its header when its turn comes, and started is then closed.
	request *protocol.Request
	since   time.Duration // the link's age when it was given to Send
	over    func() error  // the Err of its call's context
	started chan struct{}
}

func (l *Link) sendBulk(ctx context.Context, f protocol.Frame, body []byte) error {
	p := &parcel{body: body}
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
	if err := l.pass(ctx, &l.bulk.gate); err != nil {
		return err
	}
	l.bulk.queued += len(body)
	if p.request != nil {
		// A call may end, and its caller reuse the body, while that is being written.
		l.mu.Unlock()
		p.body = bytes.Clone(body)
		l.mu.Lock()
		if l.err != nil {
			return l.err
		}
	}
	lane := l.laneFor(p.id)
	lane.parcels = append(lane.parcels, p)
	lane.queued += len(body)
	signal(lane.wake)
	if p.request == nil {
		return nil
	}
	err := l.await(ctx, nil, p.started)
	if p.request == nil {
		return nil // It has started, whatever else has happened.
	}
	l.dropParcel(lane, p)
	return err
}

func (p *parcel) encode(f protocol.Frame) error {
	var header bytes.Buffer
	err := protocol.Encode(&header, f, len(p.body))
	if err == nil {
		p.header = header.Bytes()
	}
	return err
}

// unwanted reports whether the parcel's call is over.
func (p *parcel) unwanted() bool {
	if p.request != nil {
		return p.over() != nil
	}
	return !p.deadline.IsZero() && time.Now().After(p.deadline)
}

// Flush waits until the link holds no large body of the request id, or has closed.
func (l *Link) Flush(ctx context.Context, id protocol.ID) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, lane := range l.bulk.open {
		for _, p := range slices.Backward(lane.parcels) {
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

// laneFor keeps one request's frames together, and different requests apart for
// as long as there are lanes.
func (l *Link) laneFor(id protocol.ID) *lane {
	open := l.bulk.open
	for _, lane := range open {
		if slices.ContainsFunc(lane.parcels, func(p *parcel) bool { return p.id == id }) {
			return lane
		}
	}
	limit := maxLanes
	if len(l.dialled) > 0 && !l.Hello().Trusted {
		limit = maxStrangerStreams / 2
	}
	if len(open) > 0 {
		shortest := slices.MinFunc(open, func(a, b *lane) int { return cmp.Compare(a.queued, b.queued) })
		if shortest.queued == 0 || len(open) >= limit {
			return shortest
		}
	}
	added := &lane{wake: make(chan struct{}, 1)}
	l.bulk.open = append(l.bulk.open, added)
	l.bulk.writers.Add(1)
	l.tasks.Go(func() {
		defer l.bulk.writers.Done()
		if err := l.writeLane(added); err != nil {
			l.Close(streamError(err))
		}
	})
	return added
}

// writeLane returns nil when the lane has retired and the peer has read all of it.
func (l *Link) writeLane(lane *lane) error {
	s, err := l.conn.OpenStream(context.Background()) // Closing the connection ends the wait.
	if err != nil {
		return err
	}
	stream := mss.NewMSSelect(s, protocol.Name)
	read := make(chan struct{})
	l.tasks.Go(func() {
		defer close(read)
		if _, err := io.Copy(io.Discard, stream); err != nil {
			l.Close(streamError(err)) // L7
		}
	})
	for {
		p := l.nextParcel(lane)
		if p == nil {
			break
		}
		for _, part := range [][]byte{p.header, p.body} {
			if _, err := stream.Write(part); err != nil {
				return err
			}
		}
		l.mu.Lock()
		l.dropParcel(lane, p)
		l.mu.Unlock()
	}
	if err := s.CloseWrite(); err != nil {
		return err
	}
	<-read
	return nil
}

// nextParcel waits for a parcel that is still wanted. If none comes, or none can,
// it retires the lane and returns nil.
func (l *Link) nextParcel(lane *lane) *parcel {
	l.mu.Lock()
	defer l.mu.Unlock()
	for l.awaitParcel(lane) {
		p := lane.parcels[0]
		if p.unwanted() {
			l.dropParcel(lane, p)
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
	l.bulk.open = without(l.bulk.open, lane)
	return nil
}

// awaitParcel reports whether the lane has a parcel, or gets one before it has
// been idle for too long. l.mu is held.
func (l *Link) awaitParcel(lane *lane) bool {
	if len(lane.parcels) == 0 {
		idle, cancel := context.WithTimeout(context.Background(), laneIdle)
		defer cancel()
		for len(lane.parcels) == 0 && l.await(idle, nil, lane.wake) == nil { //nolint:revive // The wait is the body.
		}
	}
	return len(lane.parcels) > 0
}

// dropParcel takes p out of its lane, if it is still there. l.mu is held.
func (l *Link) dropParcel(lane *lane, p *parcel) {
	i := slices.Index(lane.parcels, p)
	if i < 0 {
		return
	}
	lane.parcels = slices.Delete(lane.parcels, i, i+1)
	lane.queued -= len(p.body)
	l.bulk.release(len(p.body))
	if p.gone != nil {
		close(p.gone)
	}
}

// Uploading reports whether a large body is still being written, or the peer
// lately said that it is taking one in.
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
