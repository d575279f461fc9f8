package policy

import (
	"cmp"
	"container/list"
	"context"
	"errors"
	"sync"
	"time"
)

// The ways in which a pool turns work away.
var (
	ErrQueueFull    = errors.New("its queue is full")
	ErrQueueTimeout = errors.New("no slot came free within its queue timeout")
	ErrTooLate      = errors.New("too little of the deadline was left when a slot came free")
	ErrDeadlock     = errors.New("every slot is held by this request's own ancestors")
)

// PoolLimits size a Pool.
type PoolLimits struct {
	// Concurrency is how much work runs at once.
	Concurrency int
	// Queue is how much more may wait.
	Queue int
	// QueueTimeout is how long it may wait. Zero leaves that to its deadline.
	QueueTimeout time.Duration
}

// Pool is a bulkhead: a fixed number of slots behind a bounded queue. Callers
// share it fairly. They take turns at the slots, and when the queue is full the
// caller with the most waiting gives up a place.
type Pool struct {
	limits PoolLimits

	mu       sync.Mutex
	running  int
	waiting  int
	parked   int       // work that has given up its slot while it is blocked
	resuming list.List // of chan struct{}, for parked work that wants its slot back
	lines    map[string]*line
	turns    list.List     // of *line; the front is served next
	meanHeld time.Duration // moving average of the time for which a slot is held
}

// line is one caller's waiters, oldest first. It exists only while it has any.
// The pool serves the lines round-robin.
type line struct {
	caller  string
	waiters list.List // of *Waiter
	turn    *list.Element
}

// Waiter is a place in a pool's queue.
type Waiter struct {
	pool    *Pool
	line    *line
	place   *list.Element // nil once it has a slot or has been refused
	decided chan error

	since, deadline time.Time
}

// NewPool returns an empty pool.
func NewPool(limits PoolLimits) *Pool {
	return &Pool{limits: limits, lines: make(map[string]*line)}
}

// Limits are those that the pool was made with.
func (p *Pool) Limits() PoolLimits { return p.limits }

// TryAcquire takes a slot if one is free.
func (p *Pool) TryAcquire() bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.take()
}

// take need not look at the queue. Release hands a slot straight to a waiter, so a
// slot is free only if nobody waits.
func (p *Pool) take() bool {
	if p.running >= p.limits.Concurrency {
		return false
	}
	p.running++
	return true
}

// Enqueue joins the queue for a slot. ancestors is how many of the pool's slots
// are held by work that is itself waiting for this work.
func (p *Pool) Enqueue(caller string, ancestors int, deadline time.Time) (*Waiter, error) {
	w := &Waiter{pool: p, decided: make(chan error, 1), since: time.Now(), deadline: deadline}
	p.mu.Lock()
	defer p.mu.Unlock()
	switch {
	case p.take():
		w.decided <- nil
		return w, nil
	case ancestors >= p.limits.Concurrency:
		return nil, ErrDeadlock
	case p.waiting == p.limits.Queue && !p.makeRoom(caller):
		return nil, ErrQueueFull
	}
	w.line = p.lines[caller]
	if w.line == nil {
		w.line = &line{caller: caller}
		w.line.turn = p.turns.PushBack(w.line)
		p.lines[caller] = w.line
	}
	w.place = w.line.waiters.PushBack(w)
	p.waiting++
	return w, nil
}

// makeRoom turns away the newest waiter of the longest line, if that line
// would still be no shorter than caller's.
func (p *Pool) makeRoom(caller string) bool {
	most := 1
	if own := p.lines[caller]; own != nil {
		most += own.waiters.Len()
	}
	var longest *line
	for _, l := range p.lines {
		if l.waiters.Len() > most {
			longest, most = l, l.waiters.Len()
		}
	}
	if longest == nil {
		return false
	}
	p.decide(longest.waiters.Back().Value.(*Waiter), ErrQueueFull)
	return true
}

func (p *Pool) decide(w *Waiter, err error) {
	w.line.waiters.Remove(w.place)
	w.place = nil
	p.waiting--
	if w.line.waiters.Len() == 0 {
		p.turns.Remove(w.line.turn)
		delete(p.lines, w.line.caller)
	}
	w.decided <- err
}

// Wait returns nil once the waiter holds a slot, which it must then Release.
func (w *Waiter) Wait(ctx context.Context) error {
	p := w.pool
	if p.limits.QueueTimeout > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeoutCause(ctx, p.limits.QueueTimeout, ErrQueueTimeout)
		defer cancel()
	}
	select {
	case err := <-w.decided:
		return err
	case <-ctx.Done():
	}
	p.mu.Lock()
	if w.place != nil {
		p.decide(w, context.Cause(ctx))
	}
	p.mu.Unlock()
	return <-w.decided
}

// Release gives back a slot. held is how long the work took, or zero if it never started.
func (p *Pool) Release(held time.Duration) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if held > 0 {
		p.meanHeld = cmp.Or(p.meanHeld, held)
		p.meanHeld += (held - p.meanHeld) / 8
	}
	p.release()
}

// release hands a slot to whoever is next.
func (p *Pool) release() {
	if p.running > p.limits.Concurrency {
		p.running--
		return
	}
	if first := p.resuming.Front(); first != nil {
		close(p.resuming.Remove(first).(chan struct{}))
		return
	}
	for turn := p.turns.Front(); turn != nil; turn = p.turns.Front() {
		w := turn.Value.(*line).waiters.Front().Value.(*Waiter)
		if p.waiting > 1 && w.late(time.Now()) {
			p.decide(w, ErrTooLate)
			continue
		}
		p.turns.MoveToBack(turn)
		p.decide(w, nil)
		return
	}
	p.running--
}

// Park gives up the slot of work that is blocked, and reports whether it could.
// Resume must then follow. As much work may be parked as the pool's slots and queue
// hold together, or 1,024 if that is more.
func (p *Pool) Park() bool {
	const least = 1024
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.parked >= max(p.limits.Concurrency+p.limits.Queue, least) {
		return false
	}
	p.parked++
	p.release()
	return true
}

// Resume waits for the next free slot, ahead of the queue. If ctx ends first, the
// work has only to clean up, and gets a slot beyond the pool's size for that.
func (p *Pool) Resume(ctx context.Context) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.parked--
	if p.take() {
		return
	}
	granted := make(chan struct{})
	place := p.resuming.PushBack(granted)
	p.mu.Unlock()
	select {
	case <-granted:
	case <-ctx.Done():
	}
	p.mu.Lock()
	select {
	case <-granted:
	default:
		p.resuming.Remove(place)
		p.running++
	}
}

// late reports whether w has spent most of its time waiting, and is unlikely to
// finish in the rest. Were the slots given to such work, an overloaded pool
// would start everything just before its deadline, and finish nothing.
func (w *Waiter) late(now time.Time) bool {
	return w.deadline.Sub(now) < min(2*w.pool.meanHeld, now.Sub(w.since))
}

// RetryAfter estimates when the queue will have drained.
func (p *Pool) RetryAfter() time.Duration {
	const shortest, longest = 50 * time.Millisecond, 8 * time.Second
	p.mu.Lock()
	defer p.mu.Unlock()
	return min(max(p.meanHeld/time.Duration(p.limits.Concurrency)*time.Duration(p.waiting+1), shortest), longest)
}

// Load is how much work is running and waiting now.
func (p *Pool) Load() (running, waiting int) {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.running, p.waiting
}
