package transport

import (
	"cmp"
	"context"
)

// backpressure makes senders wait while one of a link's queues is full. Link.mu
// guards its counts.
type backpressure struct {
	queued, limit int // bytes
	waiting       int
	turn          chan struct{} // held by the first in line, so that room wakes one sender
	room          chan struct{}
}

func newBackpressure(limit int) backpressure {
	return backpressure{limit: limit, turn: make(chan struct{}, 1), room: make(chan struct{}, 1)}
}

// release notes that n bytes have left the queue.
func (b *backpressure) release(n int) {
	b.queued -= n
	if b.waiting > 0 {
		signal(b.room)
	}
}

// clear reports whether a sender may queue without waiting.
func (b *backpressure) clear() bool { return b.waiting == 0 && b.queued < b.limit }

// waitForRoom returns nil once the link is open and b has room. Senders pass in the
// order of their arrival. l.mu is held on entry and on return, but not while it waits.
func (l *Link) waitForRoom(ctx context.Context, b *backpressure) error {
	if l.err != nil || b.clear() {
		return l.err
	}
	b.waiting++
	defer func() { b.waiting-- }()
	if err := l.await(ctx, b.turn, nil); err != nil {
		return err
	}
	defer func() { <-b.turn }()
	for l.err == nil && b.queued >= b.limit {
		if err := l.await(ctx, nil, b.room); err != nil {
			return err
		}
	}
	return cmp.Or(l.err, ctx.Err())
}

// await waits, with l.mu unlocked, until it can send on turn or receive from room.
// Either may be nil.
func (l *Link) await(ctx context.Context, turn chan<- struct{}, room <-chan struct{}) error {
	l.mu.Unlock()
	defer l.mu.Lock()
	select {
	case turn <- struct{}{}:
		return nil
	case <-room:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	case <-l.Done():
		return l.Err()
	}
}
