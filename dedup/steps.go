package dedup

import (
	"context"
	"strings"
	"time"

	"github.com/wilco-p2p/wilco/protocol"
)

// A step is a named call that a request's handler makes. It has two records, each
// written once: one before it is sent, and one with its result. They let a later
// run of the request, in any process that shares the ledger, avoid repeating it.

// stepsSuffix follows the caller in the keys of steps. No peer ID has it, so no
// peer can read, forget or collide with those records.
const stepsSuffix = "/steps"

// quotaOwner is the caller whose share a record counts against.
func quotaOwner(caller string) string { return strings.TrimSuffix(caller, stepsSuffix) }

// StepKey names a step of the request Parent.
type StepKey struct {
	Parent Key
	// ID is the step's own request ID.
	ID protocol.ID
}

func (k StepKey) sent() Key { return Key{k.Parent.Caller + stepsSuffix, k.ID} }

func (k StepKey) ended() Key {
	return Key{k.Parent.Caller + stepsSuffix, protocol.KeyID("result", string(k.ID[:]))}
}

// StepRecord is what a ledger knows of a step.
type StepRecord struct {
	Op          string
	Fingerprint protocol.Fingerprint
	// Sender is the peer ID that sends the step, and the only one that can ask for its status.
	Sender string
	// Peer and Ledger are where it goes, and Idempotent is as that peer advertised.
	// Ledger is zero for a step that is left in Sender's outbox.
	Peer       string
	Ledger     protocol.ID
	Idempotent bool
	// Sent is by the wall clock.
	Sent time.Time
	// Outcome is nil until the result is recorded. With it, only Op and Fingerprint are set.
	Outcome *Outcome
}

// The keys of the metadata in which the first of a step's records keeps its fields.
const (
	stepSender = "sender"
	stepPeer   = "peer"
	stepLedger = "ledger"
)

// Shared reports whether other processes use the ledger too.
func (l *Ledger) Shared() bool {
	_, shared := l.store.(SharedStore)
	return shared
}

// LookupStep returns nil if no run has sent the step.
func (l *Ledger) LookupStep(ctx context.Context, key StepKey) (*StepRecord, error) {
	r, err := l.Lookup(ctx, key.ended())
	if r != nil {
		return &StepRecord{Op: r.Op, Fingerprint: r.Fingerprint, Outcome: &r.Outcome}, nil
	}
	if err != nil {
		return nil, err
	}
	r, err = l.Lookup(ctx, key.sent())
	return sentStep(r), err
}

// BeginStep records, durably, that a step is about to be sent. If some run has
// said so already it changes nothing, and returns what that one recorded.
// remaining is the time to the parent's deadline, which the record outlasts by
// the key retention.
func (l *Ledger) BeginStep(ctx context.Context, key StepKey, s *StepRecord, remaining time.Duration) (*StepRecord, error) {
	where := protocol.Meta{stepSender: s.Sender, stepPeer: s.Peer, stepLedger: s.Ledger.String()}
	earlier, err := l.writeStep(ctx, key.sent(), verbStepSent, s, &Outcome{Meta: where}, remaining)
	return sentStep(earlier), err
}

// FinishStep records s.Outcome, whose slices it keeps, unless the step has a result.
func (l *Ledger) FinishStep(ctx context.Context, key StepKey, s *StepRecord, remaining time.Duration) error {
	_, err := l.writeStep(ctx, key.ended(), verbStepEnded, s, s.Outcome, remaining)
	return err
}

// ReleaseStep takes back a BeginStep after which nothing ran.
func (l *Ledger) ReleaseStep(ctx context.Context, key StepKey) error {
	_, err := l.updated(ctx, Change{Key: key.sent(), verb: verbDrop})
	return err
}

// ForgetStep drops, soon, a step of a request that will not run again.
func (l *Ledger) ForgetStep(key StepKey) {
	sent, ended := key.sent(), key.ended()
	l.forgets.add(sent.Caller, verbDrop, protocol.IDs{}.Append(sent.ID).Append(ended.ID))
}

// writeStep returns the record that was there before, if any.
func (l *Ledger) writeStep(ctx context.Context, key Key, v verb, s *StepRecord, o *Outcome, remaining time.Duration) (*Record, error) {
	u := l.begin(key, v)
	defer l.end(u)
	u.remaining = remaining
	u.with = Record{
		Op: s.Op, Fingerprint: s.Fingerprint, Kind: protocol.KindSend, Idempotent: s.Idempotent,
		Started: wallClock(s.Sent), Fence: newFence(), Outcome: *o,
	}
	if err := l.apply(ctx, u); err != nil {
		return nil, err
	}
	return u.step.Before.orNil(), nil
}

// recordStep writes one of a step's records, unless it is there. Only the first
// waits for the disk: without the second, its sender can still ask the peer.
func (c *Change) recordStep(s *Step, now Instant) {
	if r := &s.After; r.State == Absent {
		*r = c.with
		r.Key, r.State, r.Expires = c.Key, Done, c.expiry(now)
		s.Durable = c.verb == verbStepSent
	}
}

func sentStep(r *Record) *StepRecord {
	if r == nil {
		return nil
	}
	where := r.Outcome.Meta
	ledger, _ := protocol.ParseID(where[stepLedger]) // BeginStep wrote it
	return &StepRecord{
		Op: r.Op, Fingerprint: r.Fingerprint, Idempotent: r.Idempotent, Sent: r.Started,
		Sender: where[stepSender], Peer: where[stepPeer], Ledger: ledger,
	}
}
