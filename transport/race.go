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

// race tries a dial's addresses with staggered starts until one is authenticated:
// QUIC, then relays, then TCP. It belongs to the dial's goroutine.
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
	relayAt   []endpoint // all the addresses of at's relay, which is tried only once
}

// targetsOf puts endpoints in the order in which to try them.
func targetsOf(endpoints []endpoint) (quic, later []target) {
	var relayed, tcp []target
	for _, e := range endpoints {
		t := target{given: e, at: e, deadline: time.Now().Add(dialTimeout)}
		switch {
		case e.relayed():
			i := slices.IndexFunc(relayed, func(t target) bool { return t.at.relay == e.relay })
			if i < 0 {
				i, relayed = len(relayed), append(relayed, t)
			}
			relayed[i].relayAt = append(relayed[i].relayAt, e.through(""))
		case e.tcp:
			tcp = append(tcp, t)
		default:
			quic = append(quic, t)
		}
	}
	return quic, append(relayed, tcp...)
}

func (t target) String() string {
	if t.given == onLAN {
		return t.at.String()
	}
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

// next are the targets for the addresses that a name resolved to.
func (a attempt) next() []target {
	var targets []target
	for _, e := range a.resolved {
		targets = append(targets, target{given: a.given, at: e, deadline: a.deadline})
	}
	return targets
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
	quic, later := targetsOf(fresh)
	r.queue = slices.Concat(quic, r.queue, later)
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
	if !t.at.tcp && len(r.queue) > 0 && r.queue[0].at.tcp && !r.queue[0].at.relayed() {
		return fallbackDelay
	}
	return attemptGap
}

// note records an attempt that gave no connection, and reports whether it queued more.
func (r *race) note(a attempt) bool {
	r.queue = append(a.next(), r.queue...)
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
	r.host.mu.RLock()
	known := slices.Clone(r.dial.known)
	r.host.mu.RUnlock()
	dialled := []endpoint{won.given}
	if won.given == onLAN {
		dialled[0] = won.at
	} else if slices.Contains(known, won.given.twin()) {
		dialled = append(dialled, won.given.twin())
	}
	if c, ok := won.conn.(*circuit); ok {
		c.others = known
	}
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
	case t.at == onLAN:
		a.resolved, a.err = h.lan.find(ctx, id)
	case t.at.relayed():
		a.conn, a.err = h.dialCircuit(ctx, Address{t.at.relay, toMultiaddrs(t.relayAt)}, id)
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
