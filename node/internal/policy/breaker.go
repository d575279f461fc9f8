package policy

import (
	"sync"
	"sync/atomic"
	"time"
)

// State is a breaker's position.
type State string

// The states of a Breaker.
const (
	Closed   State = "closed"    // calls pass
	Open     State = "open"      // calls are refused
	HalfOpen State = "half-open" // one probe at a time passes
)

// Verdict is what a call's end says of the health of its callee.
type Verdict uint8

// The verdicts. One that says nothing still frees a probe's place.
const (
	Nothing Verdict = iota
	Success
	Failure
)

// BreakerRules say when a Breaker opens, and for how long.
type BreakerRules struct {
	// Failures in a row open it.
	Failures int
	// So does a Ratio of failures among at least Calls that ended within Window.
	Ratio    float64
	Calls    int
	Window   time.Duration
	Cooldown time.Duration
}

// slices is how many parts a window has. It slides by one at a time.
const slices = 12

// Breaker is a circuit breaker, whose zero value is closed. A call counts when
// it ends, however long ago it began: an agent's calls often outlast the window.
//
// The methods that can change its state return the new one, or "".
type Breaker struct {
	// epoch counts the changes between closed (even) and not (odd). A call that
	// was admitted in an earlier epoch has nothing to say about this one.
	epoch atomic.Uint64

	mu      sync.Mutex
	streak  int
	window  [slices]slice
	newest  int
	until   time.Time // the end of the cool-down; zero once half-open
	probing bool
}

type slice struct {
	began           time.Time
	calls, failures int
}

// Ticket is a Breaker's leave to make one call. It must be handed back to Record.
type Ticket uint64

// Admit reports whether a call may go ahead.
func (b *Breaker) Admit(now time.Time) (_ Ticket, changed State, ok bool) {
	if epoch := b.epoch.Load(); epoch%2 == 0 {
		return Ticket(epoch), "", true
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	epoch := b.epoch.Load()
	switch {
	case epoch%2 == 0:
		return Ticket(epoch), "", true
	case b.probing || now.Before(b.until):
		return 0, "", false
	case !b.until.IsZero():
		b.until, changed = time.Time{}, HalfOpen
	}
	b.probing = true
	return Ticket(epoch), changed, true
}

// Record takes the verdict on a call that was admitted.
func (b *Breaker) Record(t Ticket, v Verdict, rules *BreakerRules, now time.Time) (changed State) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if uint64(t) != b.epoch.Load() {
		return ""
	}
	if t%2 == 0 {
		if v == Nothing || !b.count(v == Failure, rules, now) {
			return ""
		}
		b.epoch.Add(1)
	}
	b.probing = false
	switch v {
	case Success:
		return b.close()
	case Failure:
		b.until = now.Add(rules.Cooldown)
		return Open
	default:
		return ""
	}
}

// count reports whether this call is one failure too many.
func (b *Breaker) count(failed bool, rules *BreakerRules, now time.Time) bool {
	s := &b.window[b.newest]
	if s.calls == 0 || now.Sub(s.began) >= rules.Window/slices {
		b.newest = (b.newest + 1) % slices
		s = &b.window[b.newest]
		*s = slice{began: now}
	}
	s.calls++
	if !failed {
		b.streak = 0
		return false
	}
	s.failures++
	b.streak++
	var calls, failures int
	for _, s := range b.window {
		if now.Sub(s.began) <= rules.Window {
			calls, failures = calls+s.calls, failures+s.failures
		}
	}
	return b.streak >= rules.Failures || calls >= rules.Calls && float64(failures)/float64(calls) >= rules.Ratio
}

// Reset closes the breaker, on other evidence that the callee is back.
func (b *Breaker) Reset() (changed State) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.epoch.Load()%2 == 0 {
		return ""
	}
	return b.close()
}

func (b *Breaker) close() State {
	b.epoch.Add(1)
	b.streak, b.window, b.until, b.probing = 0, [slices]slice{}, time.Time{}, false
	return Closed
}

// Peek is the state, how much of the cool-down is left, and whether Admit would refuse.
func (b *Breaker) Peek(now time.Time) (_ State, wait time.Duration, refusing bool) {
	if b.epoch.Load()%2 == 0 {
		return Closed, 0, false
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	if now.Before(b.until) {
		return Open, b.until.Sub(now), true
	}
	return HalfOpen, 0, b.probing
}
