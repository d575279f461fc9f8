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
	HalfOpen State = "half-open" // only probes pass
)

// Verdict is what the result of a call says about the health of its callee.
type Verdict uint8

// The verdicts. If a probe ends with Nothing, the next call may probe at once.
const (
	Nothing Verdict = iota
	Success
	Failure
)

// BreakerRules say when a Breaker opens, and for how long.
type BreakerRules struct {
	// Failures is how many incidents in a row open it.
	Failures int
	// It also opens when at least Calls calls ended within Window, a fraction Ratio of
	// them failed, and those failures were at least Ratio×Calls separate incidents.
	Ratio  float64
	Calls  int
	Window time.Duration
	// Cooldown is the longest that it stays open before it admits a probe.
	Cooldown time.Duration
}

const (
	// buckets is how many parts the sliding window has. It slides by one at a time.
	buckets = 12
	// firstCooldown doubles with each probe that fails.
	firstCooldown = time.Second
	// incidentSpan is how long an incident lasts. A call that was under way at its first
	// failure, and fails within this time, is part of it. Some fail only after a backoff.
	incidentSpan = 10 * time.Second
)

// Breaker is a circuit breaker, whose zero value is closed. A call counts when
// it ends, however long ago it began: an agent's calls often outlast the window.
//
// Calls that were under way together and failed together are one incident, as the
// packets lost in one round trip are one congestion event to TCP. A crash that fails
// a thousand calls says no more about the callee than a crash that fails one.
//
// A method that can change the state returns the new state, or "" if it is unchanged.
type Breaker struct {
	// epoch grows whenever the breaker opens or closes, and is even while it is
	// closed. The result of a call that was admitted in an earlier epoch is ignored.
	epoch     atomic.Uint64
	incidents atomic.Uint64

	mu           sync.Mutex
	lastIncident time.Time
	streak       int
	window       [buckets]bucket
	newest       int
	cooldown     time.Duration
	halfOpen     bool
	nextProbe    time.Time
}

type bucket struct {
	began                      time.Time
	calls, failures, incidents int
}

// Ticket records that a Breaker admitted a call. It must be handed back to Record.
type Ticket struct{ epoch, incidents uint64 }

// Admit reports whether a call may go ahead.
func (b *Breaker) Admit(now time.Time) (_ Ticket, changed State, ok bool) {
	if epoch := b.epoch.Load(); epoch%2 == 0 {
		return Ticket{epoch, b.incidents.Load()}, "", true
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	t := Ticket{b.epoch.Load(), b.incidents.Load()}
	switch {
	case t.epoch%2 == 0:
		return t, "", true
	case now.Before(b.nextProbe):
		return Ticket{}, "", false
	case !b.halfOpen:
		b.halfOpen, changed = true, HalfOpen
	}
	// A probe may be a stream that lasts for hours, so it keeps others out for one cool-down only.
	b.nextProbe = now.Add(b.cooldown)
	return t, changed, true
}

// Record takes the verdict on a call that was admitted.
func (b *Breaker) Record(t Ticket, v Verdict, rules *BreakerRules, now time.Time) (changed State) {
	b.mu.Lock()
	defer b.mu.Unlock()
	switch probe := t.epoch%2 == 1; {
	case t.epoch != b.epoch.Load():
	case !probe:
		if v != Nothing && b.count(t, v == Failure, rules, now) {
			return b.open(min(firstCooldown, rules.Cooldown), now)
		}
	case v == Success:
		return b.close()
	case v == Failure:
		return b.open(b.cooldown+min(b.cooldown, rules.Cooldown-b.cooldown), now)
	default:
		b.nextProbe = time.Time{}
	}
	return ""
}

// count adds a call to the window, and reports whether the breaker must now open.
func (b *Breaker) count(t Ticket, failed bool, rules *BreakerRules, now time.Time) bool {
	s := &b.window[b.newest]
	if s.calls == 0 || now.Sub(s.began) >= rules.Window/buckets {
		b.newest = (b.newest + 1) % buckets
		s = &b.window[b.newest]
		*s = bucket{began: now}
	}
	s.calls++
	if !failed {
		b.streak = 0
		return false
	}
	s.failures++
	if t.incidents == b.incidents.Load() || now.Sub(b.lastIncident) > incidentSpan {
		b.incidents.Add(1)
		b.lastIncident = now
		s.incidents++
		b.streak++
	}
	var sum bucket
	for _, s := range b.window {
		if now.Sub(s.began) <= rules.Window {
			sum.calls, sum.failures, sum.incidents = sum.calls+s.calls, sum.failures+s.failures, sum.incidents+s.incidents
		}
	}
	return b.streak >= rules.Failures || sum.calls >= rules.Calls &&
		float64(sum.failures)/float64(sum.calls) >= rules.Ratio && float64(sum.incidents)/float64(rules.Calls) >= rules.Ratio
}

// Reset closes the breaker. Use it when something other than a call shows that the
// callee is back.
func (b *Breaker) Reset() (changed State) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.epoch.Load()%2 == 0 {
		return ""
	}
	return b.close()
}

func (b *Breaker) open(cooldown time.Duration, now time.Time) State {
	b.epoch.Store((b.epoch.Load() + 1) | 1)
	b.cooldown, b.nextProbe, b.halfOpen = cooldown, now.Add(cooldown), false
	return Open
}

func (b *Breaker) close() State {
	b.epoch.Add(1)
	b.streak, b.window = 0, [buckets]bucket{}
	return Closed
}

// Peek returns the state, the time until a probe is admitted, and whether Admit
// would refuse a call. It changes nothing.
func (b *Breaker) Peek(now time.Time) (_ State, wait time.Duration, refusing bool) {
	if b.epoch.Load()%2 == 0 {
		return Closed, 0, false
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	wait = max(b.nextProbe.Sub(now), 0)
	if wait > 0 && !b.halfOpen {
		return Open, wait, true
	}
	return HalfOpen, wait, wait > 0
}
