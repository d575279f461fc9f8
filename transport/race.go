package transport

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/wilco-p2p/wilco/protocol"
)

// race tries a dial's addresses with staggered starts until one is authenticated:
// QUIC, then relays, then TCP. It belongs to the dial's goroutine.
//
// An attempt that outlasts the dial limit is overdue. It counts as failed, so that
// callers learn of a dead peer quickly, but it goes on: on a path that is only slow
// it still wins, and the limit then grows to fit.
type race struct {
	host     *Host
	dial     *dial
	queue    []target
	running  []*attempt // oldest first
	results  chan *attempt
	failures []failure
}

// run returns the first attempt that connects. It returns nil when no attempt is
// left, or the dial has been cancelled.
func (r *race) run() *attempt {
	ctx, cancel := context.WithCancel(r.dial.ctx)
	defer cancel()
	r.results, r.queue, r.running = make(chan *attempt), nil, nil
	var next <-chan time.Time
	r.takeFresh()
	for due := true; ; {
		if len(r.queue) > 0 && (due || r.nextOverdue() == nil) {
			next, due = time.After(r.launch(ctx)), false
		}
		overdue := r.nextOverdue()
		if overdue == nil && len(r.queue) > 0 {
			continue
		}
		if overdue == nil && r.reportFailure() {
			return nil
		}
		select {
		case <-next:
			due = true
		case <-overdue:
			r.markOverdue()
		case <-r.dial.more:
			due = r.takeFresh() || due
		case a := <-r.results:
			if a.conn != nil {
				return a
			}
			due = r.note(a) || due
		case <-ctx.Done():
			return nil
		}
	}
}

// takeFresh queues the addresses that waiters have brought, ahead of the rest.
func (r *race) takeFresh() bool {
	r.host.mu.Lock()
	fresh, start := r.dial.fresh, r.dial.start
	r.dial.fresh = nil
	r.host.mu.Unlock()
	sleep(r.dial.ctx, time.Until(start))
	quic, later := targetsOf(fresh)
	r.enqueue(quic, later)
	return len(fresh) > 0
}

func (r *race) enqueue(first, last []target) {
	r.queue = slices.DeleteFunc(slices.Concat(first, r.queue, last), func(t target) bool {
		return t.at.kind() > r.dial.worst
	})
}

// launch starts the first target of the queue, and returns its head start.
func (r *race) launch(ctx context.Context) time.Duration {
	a, results := &attempt{target: r.queue[0]}, r.results
	r.queue = r.queue[1:]
	r.makeRoom(a.at)
	r.running = append(r.running, a)
	tryCtx, cancel := context.WithCancel(ctx)
	a.cancel = cancel
	t := a.target // The race may change a's.
	r.host.tasks.Go(func() {
		defer cancel()
		a.outcome = r.host.try(tryCtx, t, r.dial.peer)
		select {
		case results <- a:
		case <-ctx.Done():
			if a.conn != nil {
				_ = a.conn.Close()
			}
		}
	})
	if !t.at.tcp && len(r.queue) > 0 && r.queue[0].at.kind() == OverTCP {
		return fallbackDelay
	}
	return attemptGap
}

// makeRoom leaves at most maxOverdue overdue attempts at one address. The oldest
// stay, because on a slow path they are the nearest to success.
func (r *race) makeRoom(at endpoint) {
	kept := 0
	for _, a := range r.running {
		if a.overdue && a.at == at {
			if kept++; kept > maxOverdue {
				a.cancel()
			}
		}
	}
}

// nextOverdue fires when an attempt becomes overdue. It is nil if all are.
func (r *race) nextOverdue() <-chan time.Time {
	i := slices.IndexFunc(r.running, func(a *attempt) bool { return !a.overdue })
	if i < 0 {
		return nil
	}
	return time.After(time.Until(r.running[i].begun.Add(r.host.dialLimit(r.dial.peer))))
}

// markOverdue reads the limit afresh, since a slow answer may have raised it.
func (r *race) markOverdue() {
	limit := r.host.dialLimit(r.dial.peer)
	for _, a := range r.running {
		if a.overdue || time.Since(a.begun) < limit {
			continue
		}
		a.overdue = true
		err := noAnswer(limit)
		if a.at.relayed() && r.host.serving(a.at.relay) == nil {
			err = fmt.Errorf("%w: %w", ErrRelayDown, err)
		}
		r.failures = append(r.failures, failure{a.target, err})
	}
}

// note records an attempt that gave no connection, and reports whether it queued more.
func (r *race) note(a *attempt) bool {
	r.running = without(r.running, a)
	r.enqueue(a.resolvedTo(a.resolved), nil)
	wrongPeer := errors.Is(a.err, protocol.WrongPeer)
	if a.err != nil && (!a.overdue || wrongPeer) {
		r.failures = append(r.failures, failure{a.target, a.err})
	}
	if wrongPeer {
		r.queue = slices.DeleteFunc(r.queue, func(t target) bool { return t.given == a.given.twin() })
	}
	return len(a.resolved) > 0
}

// reportFailure tells the waiters that every address has failed, unless one of them has
// just brought another. It reports whether the race is over.
func (r *race) reportFailure() bool {
	r.host.mu.Lock()
	defer r.host.mu.Unlock()
	if len(r.dial.fresh) > 0 {
		return false
	}
	r.dial.endRound(nil, r.failures)
	r.failures = nil
	if len(r.running) == 0 {
		r.dial.cancel()
	}
	return len(r.running) == 0
}

// openLink makes a link of the winning connection. Nothing cancels it, not even an
// inbound link: the peer may already be using this one, and two peers that each
// dropped their own would be left with none. A link whose HELLO is overdue counts
// as a failure, but it goes on waiting.
func (r *race) openLink(won *attempt) *Link {
	r.host.mu.RLock()
	known := slices.Clone(r.dial.known)
	r.host.mu.RUnlock()
	dialled := []endpoint{won.given}
	if won.given == onLAN {
		dialled[0] = won.at
	} else if slices.Contains(known, won.given.twin()) {
		dialled = append(dialled, won.given.twin())
	}
	l := newLink(r.host, won.conn, dialled)
	l.alternatives = known
	l.start()
	limit := max(r.host.dialLimit(l.peer), l.DeadAfter())
	select {
	case <-l.ready:
		return l
	case <-l.Done():
		r.failures = append(r.failures, failure{won.target, l.Err()})
	case <-time.After(limit):
		r.failures = append(r.failures, failure{won.target, noHello(limit)})
	}
	return nil
}
