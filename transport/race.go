package transport

import (
	"context"
	"errors"
	"net"
	"slices"
	"time"

	"github.com/libp2p/go-libp2p/core/sec"

	"github.com/wilco-p2p/wilco/protocol"
)

// race tries a dial's addresses with staggered starts, QUIC first, until one is
// authenticated. It belongs to the dial's goroutine.
type race struct {
	host     *Host
	dial     *dial
	queue    []target
	results  chan attempt
	failures []failure
}

// target is an address as it was given, and as it is tried once it is resolved.
type target struct {
	given, at endpoint
	deadline  time.Time
}

func (t target) String() string {
	if t.given != t.at {
		return t.given.String() + " (" + t.at.host + ")"
	}
	return t.at.String()
}

// attempt is the result of trying a target: a connection, its IP addresses or an error.
type attempt struct {
	target
	conn     conn
	resolved []endpoint
	err      error
}

func (r *race) run() (won attempt, ok bool) {
	ctx, cancel := context.WithCancel(r.host.ctx)
	defer cancel()
	r.results = make(chan attempt)
	var next <-chan time.Time
	r.takeFresh()
	for running, due := 0, true; running > 0 || len(r.queue) > 0; {
		if len(r.queue) > 0 && (due || running == 0) {
			next, due = time.After(r.launch(ctx)), false
			running++
		}
		select {
		case <-next:
			due = true
		case <-r.dial.more:
			due = r.takeFresh() || due
		case a := <-r.results:
			if a.conn != nil {
				return a, true
			}
			running--
			due = r.note(a) || due
		case <-r.dial.done:
			return attempt{}, false
		case <-ctx.Done():
			return attempt{}, false
		}
	}
	return attempt{}, false
}

// takeFresh queues the addresses that waiters have brought, ahead of the rest.
func (r *race) takeFresh() bool {
	r.host.mu.Lock()
	fresh := r.dial.fresh
	r.dial.fresh = nil
	r.host.mu.Unlock()
	var quic, tcp []target
	for _, e := range fresh {
		if t := (target{e, e, time.Now().Add(dialTimeout)}); e.tcp {
			tcp = append(tcp, t)
		} else {
			quic = append(quic, t)
		}
	}
	r.queue = slices.Concat(quic, r.queue, tcp)
	return len(fresh) > 0
}

// launch starts the first target of the queue, and returns its head start.
func (r *race) launch(ctx context.Context) time.Duration {
	t, results := r.queue[0], r.results
	r.queue = r.queue[1:]
	r.host.tasks.Go(func() {
		a := r.host.try(ctx, t, r.dial.peer)
		select {
		case results <- a:
		case <-ctx.Done():
			if a.conn != nil {
				_ = a.conn.Close()
			}
		}
	})
	if !t.at.tcp && len(r.queue) > 0 && r.queue[0].at.tcp {
		return fallbackDelay
	}
	return attemptGap
}

// note records an attempt that gave no connection, and reports whether it queued more.
func (r *race) note(a attempt) bool {
	for i, e := range a.resolved {
		r.queue = slices.Insert(r.queue, i, target{a.given, e, a.deadline})
	}
	if a.err != nil {
		r.failures = append(r.failures, failure{a.target, a.err})
	}
	if errors.Is(a.err, protocol.WrongPeer) {
		r.queue = slices.DeleteFunc(r.queue, func(t target) bool { return t.given == a.given.twin() })
	}
	return len(a.resolved) > 0
}

// greet makes a link of the winning connection. Nothing cancels it, not even an
// inbound link: the peer may already be using this one, and two peers that each
// dropped their own would be left with none.
func (r *race) greet(won attempt) *Link {
	dialled := []endpoint{won.given}
	r.host.mu.RLock()
	if slices.Contains(r.dial.known, won.given.twin()) {
		dialled = append(dialled, won.given.twin())
	}
	r.host.mu.RUnlock()
	l := r.host.open(won.conn, dialled)
	select {
	case <-l.ready:
		return l
	case <-l.Done():
		r.failures = append(r.failures, failure{won.target, l.Err()})
		return nil
	}
}

func (h *Host) try(ctx context.Context, t target, id PeerID) attempt {
	ctx, cancel := context.WithDeadline(ctx, t.deadline)
	defer cancel()
	a := attempt{target: t}
	switch {
	case !t.at.ip().IsValid():
		a.resolved, a.err = resolve(ctx, h.config.Network, t.at)
	case t.at.tcp:
		a.conn, a.err = h.tcp.dial(ctx, t.at, id)
	default:
		a.conn, a.err = h.quic.dial(ctx, t.at, id)
	}
	a.err = explain(a.err)
	return a
}

// explain words the common failures of a dial for a person.
func explain(err error) error {
	if mismatch, ok := errors.AsType[sec.ErrPeerIDMismatch](err); ok {
		return errorf(protocol.WrongPeer, "the peer there is %s", mismatch.Actual)
	}
	if errors.Is(err, context.DeadlineExceeded) {
		return errorf(protocol.Unreachable, "no answer in %v", dialTimeout)
	}
	if op, ok := errors.AsType[*net.OpError](err); ok {
		return op.Err
	}
	return err
}
