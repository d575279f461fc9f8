package fsm

import "github.com/wilco-p2p/wilco/protocol"

// Attempts is what a caller knows of the attempts to make one request. The zero
// value means that there have been none.
type Attempts struct {
	kind protocol.Kind
	// ledger is the one that every frame names (spec C2).
	ledger protocol.ID
	// These hold of every receiver at which an attempt is open. idempotent is as it
	// advertised. durable means that it syncs this request's claim, which an
	// operation that was not advertised may not.
	idempotent, durable bool
	// peer is the one last asked. manyPeers means that attempts may have run at more
	// than one, and leftLedger that one may have run under another ledger.
	peer                  string
	manyPeers, leftLedger bool

	links int // used so far
	sent  int // REQUESTs that left this node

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
	// persistent lifts the cap on attempts, so that only the deadline ends the call.
	persistent bool

	// failures counts the errors of every kind, refusals those that the peer sent,
	// and misses the latest run of those in which it was not heard from.
	failures, refusals, misses int
}

// Summary is as much of Attempts as must outlast the process.
type Summary struct {
	// Peer and Ledger are those to which the request was sent.
	Peer   string
	Ledger protocol.ID
	Sent   int
	// Ran is "no" for a key if the peer's last look found nothing, however long ago.
	// That lets the request move to a new ledger, and must never be reported.
	Ran protocol.Ran
	// Open means that an attempt may have left, and was not refused.
	Open       bool
	Idempotent bool
	// Durable means that Ledger would have a record of any run.
	Durable bool
}

// Resume returns the attempts that s sums up. held says that the request is
// only to be followed unless its peer turns out not to have it.
func Resume(s Summary, held bool) Attempts {
	return Attempts{
		peer: s.Peer, ledger: s.Ledger, sent: s.Sent, olderOpen: s.Open, idempotent: s.Idempotent, durable: s.Durable,
		started: s.Ran == protocol.RanYes, keyUnused: s.Ran == protocol.RanNo, held: held,
	}
}

// Summary sums up the attempts so far.
func (a Attempts) Summary() Summary {
	a.keyFresh = true
	return Summary{Peer: a.peer, Ledger: a.ledger, Sent: a.sent, Ran: a.Ran(), Open: a.Open(), Idempotent: a.idempotent, Durable: a.durable}
}

// SummaryOnceSent is what Summary will be once another REQUEST has left.
func (a Attempts) SummaryOnceSent() Summary {
	a.requested()
	return a.Summary()
}

// Open reports whether an attempt may have run, or may yet arrive and run.
func (a *Attempts) Open() bool { return a.latestOpen || a.olderOpen }

// Untouched reports whether nothing that was sent can have run, or can yet.
func (a *Attempts) Untouched() bool {
	return !a.Open() && (a.sent == 0 || !a.started && (a.kind != protocol.KindKey || a.keyUnused))
}

// Sent is how many REQUESTs have left this node.
func (a *Attempts) Sent() int { return a.sent }

// Held reports whether the receiver has the request.
func (a *Attempts) Held() bool { return a.held }

// Refused reports whether the peer has turned any attempt away.
func (a *Attempts) Refused() bool { return a.refusals > 0 }

// Linked reports whether this process has reached a peer with the request.
func (a *Attempts) Linked() bool { return a.links > 0 }

// Ledger is the one to which the request is bound, or zero.
func (a *Attempts) Ledger() protocol.ID { return a.ledger }

// Idempotent reports whether every receiver that may have run the request said so.
func (a *Attempts) Idempotent() bool { return a.idempotent }

// Ran is what the caller can say with no final result (spec C5).
func (a *Attempts) Ran() protocol.Ran {
	switch {
	case a.started:
		return protocol.RanYes
	case a.Open(), a.kind == protocol.KindKey && (!a.keyUnused || !a.keyFresh):
		return protocol.RanUnknown
	}
	return protocol.RanNo
}

// ranAfter is what the caller can say of a call that ends in f (spec C5).
func (a *Attempts) ranAfter(f *protocol.Fault, recorded bool) protocol.Ran {
	switch {
	case f.Code == protocol.LedgerChanged:
		return protocol.RanUnknown
	case f.Code == protocol.Interrupted, f.Ran == protocol.RanYes:
		return f.Ran
	case !recorded, a.started:
		return a.Ran()
	case f.Ran == protocol.RanNo && (a.durable || !a.Open() || a.openSince == a.links):
		return protocol.RanNo // It was cancelled before the start, by a ledger that would know.
	}
	return protocol.RanUnknown
}

// moved reports whether a run may have started under another identity and another
// ledger, whose steps the present receiver cannot know of (spec C11).
func (a *Attempts) moved() bool { return a.leftLedger && a.manyPeers }

// bind binds the request to a ledger, and reports whether that is allowed (spec C2).
func (a *Attempts) bind(ledger protocol.ID, restartable bool) bool {
	if ledger == a.ledger {
		return true
	}
	if !a.ledger.IsZero() && !a.Untouched() {
		if !a.idempotent || !restartable {
			return false
		}
		// The new ledger knows nothing of what may have run, so it proves nothing.
		a.durable, a.olderOpen, a.leftLedger = false, true, true
	}
	a.ledger, a.held = ledger, false
	return true
}

// aim notes the peer that the next REQUEST is for, and what its HELLO says of the
// operation. An attempt that is open keeps what was said when it was sent.
func (a *Attempts) aim(peer string, op protocol.Op, listed bool) {
	durable := a.kind != protocol.KindCall || listed && !op.Idempotent
	if a.Untouched() {
		a.idempotent, a.durable, a.manyPeers = op.Idempotent, durable, false
	} else {
		a.idempotent, a.durable = a.idempotent && op.Idempotent, a.durable && durable
		a.manyPeers = a.manyPeers || a.peer != "" && a.peer != peer
	}
	a.peer = peer
}

// requested notes that a REQUEST has left.
func (a *Attempts) requested() {
	if !a.Open() {
		a.openSince = a.links
	}
	a.sent++
	a.olderOpen, a.latestOpen = a.Open(), true
}

// accepted notes an ACCEPTED or a chunk.
func (a *Attempts) accepted(running bool) {
	a.held, a.persistent, a.misses = true, true, 0
	a.started = a.started || running
}

// refused notes a refusal, and reports whether the call must act on it. It need not
// if the refusal answers an older attempt, because the latest will be answered too.
// But if that answer was an ACCEPTED, the older attempt has since taken its place.
func (a *Attempts) refused(attempt uint64, f *protocol.Fault) bool {
	older := attempt != 0 && attempt != uint64(a.sent)
	if older && !a.held {
		return false
	}
	a.held, a.misses = false, 0
	if attempt != 0 && !older && (f.Ran == protocol.RanNo || a.kind == protocol.KindKey) {
		a.latestOpen = false
		a.keyTried = a.keyTried || f.Code == protocol.Busy && f.Ran != protocol.RanNo
		a.keyUnused, a.keyFresh = f.Ran == protocol.RanNo && !a.keyTried, true
		a.started = a.started && a.olderOpen // The handler did nothing after all.
	}
	return true
}
