package transport

import (
	"cmp"
	"context"
)

// gate is the backpressure on one of a link's queues. Link.mu guards its counts.
type gate struct {
	queued, limit int // bytes
	waiting       int
	turn          chan struct{} // held by the first in line, so that room wakes one sender
	room          chan struct{}
}

func newGate(limit int) gate {
	return gate{limit: limit, turn: make(chan struct{}, 1), room: make(chan struct{}, 1)}
}

// release notes that n bytes have left the queue.
func (g *gate) release(n int) {
	g.queued -= n
	if g.waiting > 0 {
		signal(g.room)
	}
}

// clear reports whether a sender may queue without waiting.
func (g *gate) clear() bool { return g.waiting == 0 && g.queued < g.limit }

// pass returns nil when the link is open and g has room, to senders in the order
// of their arrival. l.mu is held on entry and on return, but not while it waits.
func (l *Link) pass(ctx context.Context, g *gate) error {
	if l.err != nil || g.clear() {
		return l.err
	}
	g.waiting++
	defer func() { g.waiting-- }()
	if err := l.await(ctx, g.turn, nil); err != nil {
		return err
	}
	defer func() { <-g.turn }()
	for l.err == nil && g.queued >= g.limit {
		if err := l.await(ctx, nil, g.room); err != nil {
			return err
		}
	}
	return cmp.Or(l.err, ctx.Err())
}

// await lets go of l.mu until it has taken turn or been signalled on room.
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
