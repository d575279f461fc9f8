package transport

import (
	"bytes"
	"cmp"
	"context"
	"io"
	"slices"
	"sync"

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
	parcels []parcel // the first is being written
	queued  int      // bytes
	wake    chan struct{}
}

type parcel struct {
	id           protocol.ID
	header, body []byte
}

func (p parcel) size() int { return len(p.header) + len(p.body) }

func (l *Link) sendBulk(ctx context.Context, f protocol.Frame, body []byte) error {
	p := parcel{body: body}
	switch f := f.(type) {
	case *protocol.Request:
		p.id = f.ID
	case *protocol.Chunk:
		p.id = f.ID
	case *protocol.Result:
		p.id = f.ID
	default:
		return errorf(protocol.TooLarge, "%v has a body of %d bytes; the limit is %d", f.Type(), len(body), maxSmallBody)
	}
	var header bytes.Buffer
	if err := protocol.Encode(&header, f, len(body)); err != nil {
		return err
	}
	p.header = header.Bytes()
	l.mu.Lock()
	defer l.mu.Unlock()
	if err := l.pass(ctx, &l.bulk.gate); err != nil {
		return err
	}
	lane := l.laneFor(p.id)
	lane.parcels = append(lane.parcels, p)
	lane.queued += p.size()
	l.bulk.queued += p.size()
	signal(lane.wake)
	return nil
}

// laneFor keeps one request's frames together, and different requests apart for
// as long as there are lanes.
func (l *Link) laneFor(id protocol.ID) *lane {
	open := l.bulk.open
	for _, lane := range open {
		if slices.ContainsFunc(lane.parcels, func(p parcel) bool { return p.id == id }) {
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
		p, ok := l.nextParcel(lane)
		if !ok {
			break
		}
		for _, part := range [][]byte{p.header, p.body} {
			if _, err := stream.Write(part); err != nil {
				return err
			}
		}
		l.dropParcel(lane)
	}
	if err := s.CloseWrite(); err != nil {
		return err
	}
	<-read
	return nil
}

// nextParcel waits for a parcel. If none comes, or none can, it retires the lane.
func (l *Link) nextParcel(lane *lane) (parcel, bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if len(lane.parcels) == 0 {
		idle, cancel := context.WithTimeout(context.Background(), laneIdle)
		defer cancel()
		for len(lane.parcels) == 0 && l.await(idle, nil, lane.wake) == nil { //nolint:revive // The wait is the body.
		}
	}
	if len(lane.parcels) == 0 {
		l.bulk.open = without(l.bulk.open, lane)
		return parcel{}, false
	}
	return lane.parcels[0], true
}

func (l *Link) dropParcel(lane *lane) {
	l.mu.Lock()
	defer l.mu.Unlock()
	size := lane.parcels[0].size()
	lane.parcels = slices.Delete(lane.parcels, 0, 1)
	lane.queued -= size
	l.bulk.release(size)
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
	return last != 0 && l.now()-last < protocol.DefaultDeadAfter
}
