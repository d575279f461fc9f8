package node

import (
	"math/rand/v2"
	"time"

	"github.com/wilco-p2p/wilco/protocol"
)

// The retry schedule (spec C3).
const (
	backoffBase = 200 * time.Millisecond
	backoffCap  = 8 * time.Second
	maxAttempts = 10
)

// tally is what a caller knows about one request, and makes every decision that
// follows from it: what to ask next, whether to try again, and what may be said
// about whether it ran. It has no clock and does no I/O.
type tally struct {
	kind protocol.Kind
	// ledger is the one first addressed.
	ledger ID
	// These hold of every receiver at which an attempt is open. idempotent is as
	// it advertised. durable means that it syncs this request's claim, which an
	// operation that was not advertised may not.
	idempotent, durable bool
	// peer is the one last asked. spread means that attempts may have run at more
	// than one, and left that one may have run under another ledger.
	peer         string
	spread, left bool

	link int // counts the links used
	sent int // REQUESTs that left this node

	// An attempt is open until it is itself refused. One that is open may have
	// run, or may yet arrive and run.
	latestOpen, olderOpen bool
	openSince             int // the link of the oldest open attempt
	// keyUnused means that the receiver looked for the key and found nothing, and
	// keyFresh that no time has been spent waiting since.
	keyUnused, keyFresh bool
	// keyTried means that a handler may have worked on the key, and left no record.
	keyTried bool

	held    bool // the receiver has the request, so ATTACH will do
	started bool
	// patient lifts the cap on attempts: only the deadline ends the call.
	patient bool

	attempts, misses, refusals int
}

func (t *tally) open() bool { return t.latestOpen || t.olderOpen }

// ran is what the caller can say with no final result (spec C5).
func (t *tally) ran() Ran {
	switch {
	case t.started:
		return RanYes
	case t.open(), t.kind == protocol.KindKey && (!t.keyUnused || !t.keyFresh):
		return RanUnknown
	}
	return RanNo
}

// untouched reports whether nothing that was sent can have run, or can yet.
func (t *tally) untouched() bool {
	return !t.open() && (t.sent == 0 || !t.started && (t.kind != protocol.KindKey || t.keyUnused))
}

// waited notes a wait, during which another process may use the key.
func (t *tally) waited() { t.keyFresh = false }

// resume takes up a request that an earlier call may have sent.
func (t *tally) resume(peer string, ledger ID, idempotent bool) {
	t.peer, t.ledger, t.idempotent, t.durable, t.olderOpen = peer, ledger, idempotent, true, true
}

// elsewhere reports whether a run may have started under another identity and
// another ledger, whose steps the present receiver cannot know of (spec C11).
func (t *tally) elsewhere() bool { return t.left && t.spread }

// aim notes the peer that the next REQUEST is for, and what its HELLO says of the
// operation. An attempt that is open keeps what was said when it was sent.
func (t *tally) aim(peer string, op protocol.Op, listed bool) {
	durable := t.kind != protocol.KindCall || listed && !op.Idempotent
	if t.untouched() {
		t.idempotent, t.durable, t.spread = op.Idempotent, durable, false
	} else {
		t.idempotent, t.durable = t.idempotent && op.Idempotent, t.durable && durable
		t.spread = t.spread || t.peer != "" && t.peer != peer
	}
	t.peer = peer
}

// address binds the call to a ledger, and reports whether it may be asked (spec C2).
func (t *tally) address(ledger ID, restartable bool) bool {
	if ledger == t.ledger {
		return true
	}
	untouched := t.untouched()
	if !t.ledger.IsZero() && !untouched && (!t.idempotent || !restartable) {
		return false
	}
	if !t.ledger.IsZero() && !untouched {
		// The new ledger knows nothing of what may have run, so it proves nothing.
		t.durable, t.olderOpen, t.left = false, true, true
	}
	t.ledger, t.held = ledger, false
	return true
}

// requested notes that a REQUEST has left.
func (t *tally) requested() {
	if !t.open() {
		t.openSince = t.link
	}
	t.sent++
	t.olderOpen, t.latestOpen = t.open(), true
}

// accepted notes an ACCEPTED or a chunk.
func (t *tally) accepted(running bool) {
	t.held, t.patient, t.misses = true, true, 0
	t.started = t.started || running
}

// refused notes a refusal, and reports whether it is news. One that answers an
// older attempt is not: the latest will be answered too, unless that was by an
// ACCEPTED, and the older one has since taken its place.
func (t *tally) refused(attempt uint64, f *protocol.Fault) bool {
	older := attempt != 0 && attempt != uint64(t.sent)
	if older && !t.held {
		return false
	}
	t.held, t.misses = false, 0
	if attempt != 0 && !older && (f.Ran == RanNo || t.kind == protocol.KindKey) {
		t.latestOpen = false
		t.keyTried = t.keyTried || f.Code == ErrBusy && f.Ran != RanNo
		t.keyUnused, t.keyFresh = f.Ran == RanNo && !t.keyTried, true
		t.started = t.started && t.olderOpen // the handler did nothing after all
	}
	return true
}

// conclude is what the caller can say about a call that ends in f.
func (t *tally) conclude(f *protocol.Fault, recorded bool) Ran {
	switch {
	case f.Code == ErrLedgerChanged:
		return RanUnknown
	case f.Code == ErrInterrupted, f.Ran == RanYes:
		return f.Ran
	case !recorded, t.started:
		return t.ran()
	case f.Ran == RanNo && (t.durable || !t.open() || t.openSince == t.link):
		return RanNo // cancelled before the start, by a ledger that would know
	}
	return RanUnknown
}

// retry says how long to wait after a setback, or that the call is over.
func (t *tally) retry(f *protocol.Fault) (time.Duration, bool) {
	// A peer that has moved may leave its address to another.
	missed := f.Code == ErrUnreachable || f.Code == ErrWrongPeer && t.patient
	t.attempts++
	switch {
	case !missed && !f.Code.Retryable(), !t.patient && t.attempts >= maxAttempts:
		return 0, false
	case !missed:
		t.refusals++
		if t.refusals == 1 && (f.Code == ErrNotFound || f.Code == ErrStale) {
			return 0, true // neither is a sign of load
		}
		return f.RetryAfter.Duration() + jitter(t.refusals), true
	}
	if t.misses++; t.misses == 1 && t.held {
		return 0, true
	}
	return jitter(t.misses), true
}

// jitter is a random wait after the nth setback in a row.
func jitter(n int) time.Duration {
	return rand.N(min(backoffBase<<min(n-1, 16), backoffCap))
}

// farewell is the FORGET that a recorded result earns (spec C7).
func (t *tally) farewell(r *protocol.Result) farewell {
	switch {
	case t.kind == protocol.KindKey, r.Fault != nil && r.Fault.Code == ErrInterrupted:
		return sayNothing
	case t.sent == 1 && !t.olderOpen && r.Attempt == 1:
		return sayDrop
	}
	return sayBury
}
