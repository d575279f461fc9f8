package dedup

import (
	"fmt"
	"time"

	"github.com/wilco-p2p/wilco/protocol"
)

type verb uint8

const (
	verbRead verb = iota
	verbClaim
	verbFinish
	verbRelease
	verbInterrupt
	verbCancel
	verbDrop
	verbBury
	verbResolve
	verbReopen
	verbExpire
	verbStepSent
	verbStepEnded
)

// Change is one event in the life of a record. A [Ledger] makes it, and a
// [Store] applies it. With only a Key, it reads.
type Change struct {
	Key
	// Run is the handler that a claim is for.
	Run Stopper

	verb verb
	// with holds what the event brings: always a Fence, and a claim's request
	// or a result's Outcome.
	with      Record
	remaining time.Duration
	options   *Options
}

// Step is the effect of a Change.
type Step struct {
	Before, After Record
	// Write says that After differs from Before. An Absent one is a deletion.
	Write bool
	// Durable says that nobody may learn of After until it would survive a
	// loss of power (R6).
	Durable bool
}

// adds reports whether the step makes a new record, and so needs room.
func (s *Step) adds() bool { return s.Write && s.Before.State == Absent }

// Claims reports whether the step starts a run.
func (s *Step) Claims() bool { return s.Write && s.After.State == Running }

// Orphan is the change for a Running record whose process is gone.
func Orphan(r *Record) Change {
	return Change{Key: r.Key, verb: verbInterrupt, with: Record{Fence: r.Fence}}
}

// Fence names the claim that the change makes or ends.
func (c *Change) Fence() uint64 { return c.with.Fence }

// EndsRun reports whether the change ends a run. Nobody else will make it, so a
// store should keep trying where it would refuse another change.
func (c *Change) EndsRun() bool {
	return c.verb == verbFinish || c.verb == verbRelease || c.verb == verbInterrupt
}

// Apply decides what becomes of before, which is Absent if there is no record.
// It changes nothing but s, so a store may call it any number of times.
func (c *Change) Apply(s *Step, before *Record, now Instant, used *Usage) error {
	s.Before = *before
	s.After = *before
	s.After.Key, s.Write, s.Durable = c.Key, false, false
	switch {
	case c.EndsRun() && (before.State != Running || before.Fence != c.with.Fence):
		return ErrLost
	case (c.verb == verbResolve || c.verb == verbReopen) && before.State != Interrupted:
		return fmt.Errorf("%w: %v from %s is %v", ErrNotInterrupted, c.ID, c.Caller, before.State)
	}
	c.decide(s, now)
	s.Write = s.After.State != before.State
	if s.adds() {
		return used.admit(c.Caller, c.options)
	}
	return nil
}

func (c *Change) decide(s *Step, now Instant) {
	r := &s.After
	switch c.verb {
	case verbRead:
	case verbClaim:
		c.claim(s, now)
	case verbFinish:
		c.conclude(r, now)
		s.Durable = r.Kind == protocol.KindKey || r.Transactional || promisesNoStart(r.Outcome.Fault)
	case verbRelease:
		*r = c.with // what the claim replaced
		r.Key, r.Fence = c.Key, c.with.Fence
	case verbInterrupt:
		r.State, r.Outcome.Fault = Interrupted, c.with.Outcome.Fault
	case verbCancel:
		c.cancel(s, now)
	case verbDrop, verbBury:
		c.forget(r)
	case verbResolve:
		c.conclude(r, now)
		r.Expires = max(r.Expires, now.Add(c.options.KeyRetention))
		s.Durable = true
	case verbReopen:
		*r, s.Durable = Record{Key: c.Key}, true
	case verbStepSent, verbStepEnded:
		c.recordStep(s, now)
	case verbExpire:
		if r.CanExpire() && r.Expires <= now {
			*r = Record{Key: c.Key}
		}
	}
}

func (c *Change) claim(s *Step, now Instant) {
	r := &s.After
	if r.State != Absent && (!r.Rerunnable() || r.differs(&c.with)) {
		return
	}
	*r = c.with
	r.Key, r.State = c.Key, Running
	r.Expires = max(s.Before.Expires, c.expiry(now))
	// The claim may be lost in a crash only if a second start would be harmless,
	// and no later process of the caller's will ask about the request.
	s.Durable = r.Kind != protocol.KindCall || !r.Idempotent || r.Transactional
}

// cancel records that a request which is not running never will (R15).
func (c *Change) cancel(s *Step, now Instant) {
	r, ran := &s.After, protocol.RanNo
	switch {
	case r.State == Absent && c.remaining > 0:
		r.Kind, r.Started, r.Expires = c.with.Kind, c.with.Started, c.expiry(now)
	case r.Rerunnable() && !r.differs(&c.with):
		ran = protocol.RanUnknown
		r.Expires = max(r.Expires, c.expiry(now))
	default:
		return
	}
	c.conclude(r, now)
	r.Outcome.Fault = &protocol.Fault{Code: protocol.Cancelled, Ran: ran, Message: r.Outcome.Fault.Message}
	s.Durable = true
}

// forget drops a finished record, or leaves a tombstone in its place (R14).
func (c *Change) forget(r *Record) {
	switch {
	case r.State != Done || r.Kind == protocol.KindKey:
	case c.verb == verbDrop:
		*r = Record{Key: c.Key}
	default:
		r.State, r.Outcome = Buried, Outcome{Fault: r.Outcome.Fault}
	}
}

// conclude records the change's outcome. However long the run took, its result
// stays long enough to be fetched.
func (c *Change) conclude(r *Record, now Instant) {
	r.State, r.Fence, r.Outcome = Done, c.with.Fence, c.with.Outcome
	r.Expires = max(r.Expires, now.Add(c.options.Grace))
	if r.Kind == protocol.KindKey {
		r.Expires = max(r.Expires, now.Add(c.options.KeyRetention))
	}
}

// expiry is the earliest time at which a record made now may go (R13).
func (c *Change) expiry(now Instant) Instant {
	t := now.Add(max(c.remaining, 0)).Add(c.options.Grace)
	switch c.with.Kind {
	case protocol.KindSend:
		return t.Add(c.options.KeyRetention)
	case protocol.KindKey:
		return max(t, now.Add(c.options.KeyRetention))
	default:
		return t
	}
}

func promisesNoStart(f *protocol.Fault) bool {
	return f != nil && f.Code == protocol.Cancelled && f.Ran != protocol.RanYes
}
