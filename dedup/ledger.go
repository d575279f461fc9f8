package dedup

import (
	"cmp"
	"context"
	"math/rand/v2"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/wilco-p2p/wilco/protocol"
)

// Wait looks again after an eighth of the time that it has waited, within these bounds.
const (
	minPoll = 2 * time.Millisecond
	maxPoll = 250 * time.Millisecond
)

// Ledger remembers requests. It is safe for concurrent use. The records that it
// returns are copies, but share their slices and maps, which nobody may change.
type Ledger struct {
	store   Store
	options Options
	forgets forgetQueue
	updates sync.Pool // of *update

	closed     atomic.Bool
	stopUpkeep context.CancelFunc
	upkeep     sync.WaitGroup
}

// Request asks for the right to start a handler.
type Request struct {
	Key
	Op          string
	Fingerprint protocol.Fingerprint
	// MetaFingerprint is zero unless the request is keyed.
	MetaFingerprint protocol.Fingerprint
	Kind            protocol.Kind
	Idempotent      bool
	// Transactional says that the handler's effects commit with its result or
	// not at all, so that an interrupted run may start again. See Begin.
	Transactional bool
	// Remaining is the time to the caller's deadline, before any cap.
	Remaining time.Duration
	// Arrived is shown to people as the start. Zero is now.
	Arrived time.Time
	// Run may be nil.
	Run Stopper
}

// Claim is the right to run one request. It ends with Finish, Release or Interrupt.
type Claim struct {
	// Again says that the claim took over a rerunnable record.
	Again bool

	key           Key
	fence         uint64
	transactional bool
	replaced      *Record
}

// New returns a ledger over store, which it now owns.
func New(store Store, options Options) *Ledger {
	ctx, stop := context.WithCancel(context.Background())
	l := &Ledger{store: store, options: options.withDefaults(storedMaxRecords, storedMaxBytes), stopUpkeep: stop}
	l.forgets.ready = make(chan struct{}, 1)
	l.upkeep.Go(func() { l.keepForgetting(ctx) })
	l.upkeep.Go(func() { l.keepSweeping(ctx) })
	return l
}

// ID names the ledger. It changes when the ledger's content is lost.
func (l *Ledger) ID() protocol.ID { return l.store.ID() }

// Grace is how long a record outlives its deadline.
func (l *Ledger) Grace() time.Duration { return l.options.Grace }

// KeyRetention is how long a keyed result is kept.
func (l *Ledger) KeyRetention() time.Duration { return l.options.KeyRetention }

// Stats is cheap. For a shared store it may be a second or so behind.
func (l *Ledger) Stats() Stats { return l.store.Stats() }

// Close writes out what is pending and stops all background work. Claims that
// are still open become Interrupted. A second Close does nothing.
func (l *Ledger) Close() error {
	if l.closed.Swap(true) {
		return nil
	}
	l.stopUpkeep()
	l.upkeep.Wait()
	return l.store.Close()
}

// Claim gives its caller the run, as durably as R6 asks, and a nil record.
// If the request is known it returns the record instead, unless that is
// Rerunnable and does not conflict. After an error nothing is claimed.
func (l *Ledger) Claim(ctx context.Context, req *Request) (Claim, *Record, error) {
	u := l.begin(req.Key, verbClaim)
	defer l.end(u)
	u.Run, u.remaining = req.Run, req.Remaining
	r, step := &u.with, &u.step
	r.Op, r.Kind = req.Op, req.Kind
	r.Fingerprint, r.MetaFingerprint = req.Fingerprint, req.MetaFingerprint
	r.Idempotent, r.Transactional = req.Idempotent, req.Transactional
	r.Started, r.Fence = wallClock(req.Arrived), newFence()
	err := l.apply(ctx, u)
	if err != nil {
		return Claim{}, nil, err
	}
	found := step.Before.orNil()
	if !step.Write {
		return Claim{}, found, nil
	}
	return Claim{
		Again: found != nil, replaced: found,
		key: req.Key, fence: step.After.Fence, transactional: req.Transactional,
	}, nil, nil
}

// Lookup returns the record, or nil if there is none.
func (l *Ledger) Lookup(ctx context.Context, key Key) (*Record, error) {
	return l.updated(ctx, Change{Key: key})
}

// Finish records how a run ended, and keeps the outcome's slices. It waits for
// the disk only where R6 says so; other results follow within milliseconds. It
// is never refused for lack of room. If ctx ends first, the outcome may still
// be recorded.
func (l *Ledger) Finish(ctx context.Context, claim Claim, outcome *Outcome) error {
	u := l.begin(claim.key, verbFinish)
	u.with.Outcome = *outcome
	return l.endRun(ctx, claim, u)
}

// Release ends a run that did nothing, and leaves things as they were before
// the claim (R7).
func (l *Ledger) Release(ctx context.Context, claim Claim) error {
	u := l.begin(claim.key, verbRelease)
	u.with = *cmp.Or(claim.replaced, &Record{})
	return l.endRun(ctx, claim, u)
}

// Interrupt ends a run that shutdown cut short, just as a crash would have.
func (l *Ledger) Interrupt(ctx context.Context, claim Claim) error {
	return l.InterruptWith(ctx, claim, nil)
}

// InterruptWith is Interrupt for a run that something else cut short. Whoever asks
// about the request later is told the message of why.
func (l *Ledger) InterruptWith(ctx context.Context, claim Claim, why *protocol.Fault) error {
	u := l.begin(claim.key, verbInterrupt)
	u.with.Outcome.Fault = why
	return l.endRun(ctx, claim, u)
}

// Cancel records, durably, that a request which is not running must never start,
// and passes the cancel on to a run in a shared store. It returns the record as
// it then stands: nil only if there was none and c has no Remaining. Like Claim
// it may fail with ErrFull. A record that differs from c.Content is another
// request's, and is returned unchanged.
func (l *Ledger) Cancel(ctx context.Context, key Key, c *protocol.Cancel) (*Record, error) {
	reason := protocol.Clip(c.Reason)
	with := Record{
		Kind: c.Kind, Started: wallClock(time.Time{}), Fence: newFence(),
		Outcome: Outcome{Fault: &protocol.Fault{Message: reason}},
	}
	if c.Content != nil {
		copy(with.Fingerprint[:], c.Content.Body)
		copy(with.MetaFingerprint[:], c.Content.Meta)
	}
	rec, err := l.updated(ctx, Change{Key: key, verb: verbCancel, remaining: c.Remaining.Duration(), with: with})
	if shared, ok := l.store.(SharedStore); ok && rec != nil && rec.State == Running && !rec.differs(&with) {
		if err := shared.Stop(ctx, rec, reason); err != nil {
			return nil, l.unlessClosed(err)
		}
	}
	return rec, err
}

// Wait returns the record once it is no longer Running, or nil if it was
// released. It polls, and is meant for runs in other processes.
func (l *Ledger) Wait(ctx context.Context, key Key) (*Record, error) {
	for start := time.Now(); ; {
		rec, err := l.Lookup(ctx, key)
		if rec == nil || rec.State != Running {
			return rec, err
		}
		select {
		case <-time.After(min(max(time.Since(start)/8, minPoll), maxPoll)):
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
}

// Resolve is an operator's decision on an Interrupted record. It records the
// outcome, for at least the key retention. With none it removes the record, so
// that the request may run again.
func (l *Ledger) Resolve(ctx context.Context, key Key, outcome *Outcome) error {
	c := Change{Key: key, verb: verbReopen}
	if outcome != nil {
		c.verb, c.with = verbResolve, Record{Outcome: *outcome, Fence: newFence()}
	}
	_, err := l.updated(ctx, c)
	return err
}

// Unfinished lists the Running and Interrupted records, oldest first.
func (l *Ledger) Unfinished(ctx context.Context) ([]Record, error) {
	if l.closed.Load() {
		return nil, ErrClosed
	}
	records, err := l.store.Unfinished(ctx)
	slices.SortFunc(records, func(a, b Record) int { return a.Started.Compare(b.Started) })
	return records, l.unlessClosed(err)
}

// update holds a change and its effect. Updates are pooled, because they are too
// large to copy down the stack of every call, and too frequent to allocate.
type update struct {
	Change
	step Step
}

func (l *Ledger) begin(key Key, v verb) *update {
	u, _ := l.updates.Get().(*update)
	if u == nil {
		u = new(update)
	}
	u.Key, u.verb = key, v
	return u
}

func (l *Ledger) end(u *update) {
	*u = update{}
	l.updates.Put(u)
}

func (l *Ledger) apply(ctx context.Context, u *update) error {
	if l.closed.Load() {
		return ErrClosed
	}
	u.options = &l.options
	return l.unlessClosed(l.store.Update(ctx, &u.Change, &u.step))
}

func (l *Ledger) endRun(ctx context.Context, claim Claim, u *update) error {
	defer l.end(u)
	u.with.Fence = claim.fence
	return l.apply(ctx, u)
}

// updated returns the record as it stands after c.
func (l *Ledger) updated(ctx context.Context, c Change) (*Record, error) {
	u := l.begin(c.Key, c.verb)
	defer l.end(u)
	u.Change = c
	if err := l.apply(ctx, u); err != nil {
		return nil, err
	}
	return u.step.After.orNil(), nil
}

// unlessClosed returns ErrClosed in place of err if the ledger has been closed meanwhile.
func (l *Ledger) unlessClosed(err error) error {
	if err != nil && l.closed.Load() {
		return ErrClosed
	}
	return err
}

// newFence is never zero, which is the fence of a Claim that was never given.
func newFence() uint64 { return rand.Uint64() | 1 } //nolint:gosec // unique, not secret

func wallClock(t time.Time) time.Time {
	if t.IsZero() {
		t = time.Now()
	}
	return t.Round(0)
}
