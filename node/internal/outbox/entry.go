package outbox

import (
	"bytes"
	"math"
	"time"

	"github.com/wilco-p2p/wilco/protocol"
)

const (
	// Retention is how long a reply is kept. A failure is kept until it is dismissed.
	Retention = 7 * 24 * time.Hour
	// Aftermath is how long past its deadline the node keeps polling the peer for a send's outcome.
	Aftermath = 24 * time.Hour
	// Leeway is how long past its deadline a send is left to whoever is
	// delivering it, and knows better than the store whether it ran.
	Leeway = time.Second

	// The peer is polled again about an interrupted send when half its age has passed,
	// within these bounds.
	minRecheck = 5 * time.Second
	maxRecheck = time.Hour

	// freshness is how long a refusal still counts as current, for whoever was waiting for it.
	freshness = time.Second

	unnumbered = math.MaxUint64
)

// Lane is the sends of one operation to one peer, which queue in order.
type Lane struct {
	// Peer is a peer ID.
	Peer string `cbor:"1,keyasint"`
	Op   string `cbor:"2,keyasint"`
}

// Entry is one send. Its times are readings of the store's clock.
type Entry struct {
	ID protocol.ID `cbor:"-"`
	// Body and Reply are only written through an entry. Store.Payload reads them.
	Body  []byte `cbor:"-"`
	Reply []byte `cbor:"-"`

	Lane
	// Address is the peer as the sender named it.
	Address     string        `cbor:"3,keyasint"`
	Kind        protocol.Kind `cbor:"4,keyasint"`
	Fingerprint []byte        `cbor:"5,keyasint,omitempty"` // of a keyed send
	Meta        protocol.Meta `cbor:"6,keyasint,omitempty"`
	Hops        uint64        `cbor:"7,keyasint"`
	TraceParent string        `cbor:"8,keyasint,omitempty"`
	TraceState  string        `cbor:"9,keyasint,omitempty"`
	Created     time.Time     `cbor:"10,keyasint"`
	Deadline    time.Time     `cbor:"11,keyasint"`
	// Size is the length of the body or, after a success, of the reply.
	Size int `cbor:"12,keyasint,omitempty"`
	// Seq is its place in its lane, and zero if there is nothing to ask the peer.
	Seq uint64 `cbor:"13,keyasint,omitempty"`
	// Cancel is the reason, if it is to be stopped.
	Cancel string `cbor:"14,keyasint,omitempty"`

	Progress

	Ended time.Time `cbor:"21,keyasint,omitzero"`
	// Fault is nil for a success.
	Fault     *protocol.Fault `cbor:"22,keyasint,omitempty"`
	ReplyMeta protocol.Meta   `cbor:"23,keyasint,omitempty"`
	// Due is when a reply is dropped, or an interrupted send is queued again.
	Due time.Time `cbor:"24,keyasint,omitzero"`

	// Generation is the store's when the entry was last written.
	Generation uint64 `cbor:"25,keyasint,omitempty"`
	// AskOnly means that the send was inherited from an outbox of which this one
	// is a copy. Its peer is asked what became of it, but it is never sent.
	AskOnly bool `cbor:"26,keyasint,omitempty"`
	// MetaFingerprint is that of a keyed send, and outlasts Meta.
	MetaFingerprint []byte `cbor:"27,keyasint,omitempty"`
}

// Progress is what the next process must know of the attempts so far.
type Progress struct {
	// Ledger is the one to which it was sent.
	Ledger   protocol.ID  `cbor:"15,keyasint,omitzero"`
	Attempts int          `cbor:"16,keyasint,omitempty"`
	Ran      protocol.Ran `cbor:"17,keyasint"`
	// Open means that an attempt may have left, and was not refused.
	Open       bool `cbor:"18,keyasint,omitempty"`
	Idempotent bool `cbor:"19,keyasint,omitempty"`
	// Provable means that Ledger would have a record of any run.
	Provable bool `cbor:"20,keyasint,omitempty"`
}

// Exists is false for the entry that stands for an unknown ID.
func (e *Entry) Exists() bool { return !e.Created.IsZero() }

// Queued reports whether the entry is in its lane. One that has failed may be,
// while its peer can tell more.
func (e *Entry) Queued() bool { return e.Seq != 0 }

// Over reports whether the send has succeeded or failed.
func (e *Entry) Over() bool { return !e.Ended.IsZero() }

// Succeeded reports whether the send has a reply.
func (e *Entry) Succeeded() bool { return e.Over() && e.Fault == nil }

// NeverRan reports whether the send has failed, and none of its attempts ran.
func (e *Entry) NeverRan() bool {
	return e.Fault != nil && !e.Queued() && (!e.Open || e.Fault.Ran == protocol.RanNo)
}

// Outdated reports whether the send failed with ran no, but its key may have been
// used since: the peer's look at its ledger is old, and left no tombstone that
// still stands.
func (e *Entry) Outdated(now time.Time) bool {
	return e.Kind == protocol.KindKey && e.Fault != nil && e.Fault.Ran == protocol.RanNo &&
		now.Sub(e.Ended) > freshness && (!e.Open || !now.Before(e.Deadline))
}

// OtherMeta reports whether two sends with one key differ in metadata that matters.
func (e *Entry) OtherMeta(fresh *Entry) bool {
	own := e.MetaFingerprint
	if own == nil { // It was stored before there were such fingerprints.
		if e.Succeeded() {
			return false
		}
		fingerprint := protocol.NewMetaFingerprint(e.ID, e.Meta)
		own = fingerprint[:]
	}
	return !bytes.Equal(own, fresh.MetaFingerprint)
}

// Queue puts the entry at the end of its lane, unless it is in it.
func (e *Entry) Queue() {
	if !e.Queued() {
		e.Seq, e.Due = unnumbered, time.Time{}
	}
}

// Remove deletes the entry.
func (e *Entry) Remove() { *e = Entry{ID: e.ID} }

// Succeed ends the send with a reply, which takes the place of its body.
func (e *Entry) Succeed(now time.Time, reply []byte, meta protocol.Meta) {
	e.Ended, e.Fault, e.Ran, e.Seq, e.Due = now, nil, protocol.RanYes, 0, now.Add(Retention)
	e.Reply, e.ReplyMeta, e.Size, e.Meta = reply, meta, len(reply), nil
}

// Fail ends the send with f. It stays queued until Rest.
func (e *Entry) Fail(now time.Time, f protocol.Fault) {
	if !e.Over() {
		e.Ended = now
	}
	e.Fault = &f
	// If its operator releases it, the peer forgets that it ever started.
	e.Provable = e.Provable && f.Code != protocol.Interrupted
}

// Abandon fails a send that has no result, with what is known of its attempts.
// If one is open it stays queued, because the peer knows what became of that.
func (e *Entry) Abandon(now time.Time, code protocol.Code, why string) {
	ran := e.Ran
	if e.Kind == protocol.KindKey && ran == protocol.RanNo {
		ran = protocol.RanUnknown // The key may have been used since the peer last looked.
	}
	e.Fail(now, *protocol.Faultf(code, ran, "%s", why))
	if !e.Open {
		e.Rest(now)
	}
}

// Rest takes a failed send out of its lane: for good, unless it was interrupted
// and so may yet be resolved.
func (e *Entry) Rest(now time.Time) {
	e.Seq, e.Due = 0, time.Time{}
	if e.Fault.Code == protocol.Interrupted && now.Before(e.Deadline.Add(Aftermath)) {
		e.Due = now.Add(min(max(now.Sub(e.Ended)/2, minRecheck), maxRecheck))
	}
}

// Reopen makes a failed send one that is under way.
func (e *Entry) Reopen() {
	e.Ended, e.Fault = time.Time{}, nil
	e.Queue()
}

// Restart gives a send that is known not to have run a new deadline.
func (e *Entry) Restart(now time.Time) {
	ran := protocol.RanNo
	if e.Kind == protocol.KindKey {
		ran = e.Fault.Ran
	}
	e.Created, e.Deadline, e.Cancel, e.AskOnly = now, now.Add(e.Deadline.Sub(e.Created)), "", false
	e.Progress = Progress{Attempts: e.Attempts, Ran: ran}
	e.Reopen()
}

// age applies what time alone does to an entry.
func (e *Entry) age(now time.Time) {
	switch {
	case !e.Exists():
	case !e.Over() && !now.Before(e.Deadline.Add(Leeway)):
		e.Abandon(now, protocol.Deadline, "no result within "+e.Deadline.Sub(e.Created).String())
	case e.Due.IsZero() || now.Before(e.Due):
	case e.Succeeded():
		e.Remove()
	default:
		e.Queue()
	}
}

// Stop cancels the send: at once if no attempt is open, and otherwise by way of its peer.
func (e *Entry) Stop(now time.Time, reason string) {
	if e.Succeeded() {
		return
	}
	e.Cancel = reason
	if !e.Over() && !e.Open {
		e.Abandon(now, protocol.Cancelled, reason)
	}
}
