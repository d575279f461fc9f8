package sim

import (
	"net"
	"os"
	"time"
)

// waiter is one direction of a socket, on which one goroutine at a time may block.
type waiter struct {
	net      *Network
	wakeup   chan struct{}
	deadline time.Time
	closed   bool
}

func newWaiter(n *Network) waiter { return waiter{net: n, wakeup: make(chan struct{}, 1)} }

func (w *waiter) wake() {
	select {
	case w.wakeup <- struct{}{}:
	default:
	}
}

func (w *waiter) close() {
	w.closed = true
	w.wake()
}

func (w *waiter) setDeadline(t time.Time) error {
	w.net.mu.Lock()
	defer w.net.mu.Unlock()
	w.deadline = t
	w.wake()
	return nil
}

// until waits for the time that ready returns, which is zero while there is none.
// The network's lock is held on entry and on return, but not while it waits.
func (w *waiter) until(ready func() time.Time) error {
	for {
		at, now := ready(), time.Now()
		switch {
		case w.closed:
			return net.ErrClosed
		case !w.deadline.IsZero() && !now.Before(w.deadline):
			return os.ErrDeadlineExceeded
		case !at.IsZero() && !now.Before(at):
			return nil
		case at.IsZero() || !w.deadline.IsZero() && w.deadline.Before(at):
			at = w.deadline
		}
		var timeout <-chan time.Time
		if !at.IsZero() {
			timeout = time.After(at.Sub(now))
		}
		changed := w.net.changed
		w.net.mu.Unlock()
		select {
		case <-w.wakeup:
		case <-changed:
		case <-timeout:
		}
		w.net.mu.Lock()
	}
}
