package dedup

import (
	"fmt"
	"math"
	"time"

	"github.com/wilco-p2p/wilco/protocol"
)

// Key names a record.
type Key struct {
	// Caller is the text form of the authenticated peer ID.
	Caller string
	ID     protocol.ID
}

// State is where a record is in its life.
type State uint8

// The states of a record. A Ledger reports Absent as a nil *Record.
const (
	Absent      State = iota
	Running           // claimed; its handler may have started
	Done              // its outcome is recorded
	Buried            // a tombstone: done, and the reply is dropped because the caller has it
	Interrupted       // its process stopped mid-run
)

func (s State) String() string {
	if s > Interrupted {
		return fmt.Sprintf("state %d", uint8(s))
	}
	return [...]string{"absent", "running", "done", "buried", "interrupted"}[s]
}

// Instant is a reading of a ledger's own clock, in nanoseconds. That clock
// ignores jumps of the wall clock and stands still while the ledger is down, so
// neither can shorten the life of a record (R13).
type Instant int64

// Add is t moved on by d, which is not negative, stopping at the end of time.
func (t Instant) Add(d time.Duration) Instant {
	return t + min(Instant(d), math.MaxInt64-t)
}

// Record is what a ledger knows of one request.
type Record struct {
	Key
	// Op and Fingerprint are zero in a record made by a CANCEL alone.
	Op          string
	Fingerprint protocol.Fingerprint
	// MetaFingerprint is zero unless the request was keyed. It is also zero in the
	// records of versions that did not keep it, which match any metadata.
	MetaFingerprint protocol.Fingerprint
	Kind            protocol.Kind
	Idempotent      bool
	Transactional   bool
	State           State
	// Started is by the wall clock, and for people only.
	Started time.Time
	Outcome Outcome

	// Fence names the claim, or the later decision, that the record reflects.
	// With State, it tells any two versions of a record apart.
	Fence uint64
	// Expires is when the record may go, if it can expire.
	Expires Instant
}

// Outcome is how a run ended.
type Outcome struct {
	// Fault is nil for a success.
	Fault *protocol.Fault
	Body  []byte
	Meta  protocol.Meta
	// Chunks are those kept of the run named Run, and First numbers Chunks[0].
	Run    uint32
	First  uint64
	Chunks [][]byte
	Queued time.Duration
	Worked time.Duration
}

// Conflicts reports whether the record is of another operation or body (R4).
func (r *Record) Conflicts(f protocol.Fingerprint) bool { return r.Fingerprint.Conflicts(f) }

// differs reports whether r and other are of different requests under one key (R4).
func (r *Record) differs(other *Record) bool {
	return r.Conflicts(other.Fingerprint) || r.MetaFingerprint.Conflicts(other.MetaFingerprint)
}

// Rerunnable reports whether the run was interrupted and may safely start
// again, because it is idempotent or because its effects were rolled back.
func (r *Record) Rerunnable() bool {
	return r.State == Interrupted && (r.Idempotent || r.Transactional)
}

// Answer is what to replay. It is nil while the record is Running.
func (r *Record) Answer() *Outcome {
	switch {
	case r.State == Interrupted:
		why := "the receiver stopped while this request was under way"
		if r.Outcome.Fault != nil {
			why = r.Outcome.Fault.Message
		}
		return &Outcome{Fault: protocol.Faultf(protocol.Interrupted, protocol.RanUnknown,
			"%s; the receiver's operator can check the effect and resolve it", why)}
	case r.State == Buried && r.Outcome.Fault == nil:
		return &Outcome{Fault: protocol.Faultf(protocol.Gone, protocol.RanYes,
			"the request ran, but its reply is no longer kept")}
	case r.State == Done, r.State == Buried:
		return &r.Outcome
	}
	return nil
}

// CanExpire reports whether time alone may remove the record. A run under way, or
// one that awaits its operator, stays however long it takes (R13, R18).
func (r *Record) CanExpire() bool {
	return r.State == Done || r.State == Buried || r.Rerunnable()
}

// Unfinished reports whether the record is Running or Interrupted.
func (r *Record) Unfinished() bool { return r.State == Running || r.State == Interrupted }

// Size is what the record counts against a quota: about what it takes in memory.
func (r *Record) Size() int64 {
	const perRecord, perItem = 320, 24
	if r.State == Absent {
		return 0
	}
	size := perRecord + len(r.Op) + len(r.Outcome.Body)
	if r.Outcome.Fault != nil {
		size += len(r.Outcome.Fault.Message)
	}
	for k, v := range r.Outcome.Meta {
		size += perItem + len(k) + len(v)
	}
	for _, chunk := range r.Outcome.Chunks {
		size += perItem + len(chunk)
	}
	return int64(size)
}

// orNil is a copy of the record on the heap, or nil for an absent one.
func (r *Record) orNil() *Record {
	if r.State == Absent {
		return nil
	}
	return new(*r)
}
