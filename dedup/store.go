package dedup

import (
	"context"
	"iter"

	"github.com/wilco-p2p/wilco/protocol"
)

// Store keeps records for a [Ledger], and decides nothing about them. Its
// methods may be called concurrently, even with Close.
type Store interface {
	// ID is random, and changes when records are, or may have been, lost.
	ID() protocol.ID
	// Update applies a change atomically, and returns once its step is as
	// durable as the step asks. If it fails, it takes back a step that Claims.
	// It keeps neither pointer.
	Update(ctx context.Context, c *Change, step *Step) error
	// Tidy applies changes that nobody waits for, and that may be lost.
	Tidy(ctx context.Context, changes iter.Seq[Change]) error
	// Due lists up to limit expiring records whose time is up.
	Due(ctx context.Context, limit int) ([]Key, error)
	// Unfinished lists the Running and Interrupted records.
	Unfinished(ctx context.Context) ([]Record, error)
	// Stats does no I/O.
	Stats() Stats
	// Close is called once. Runs that it leaves behind become Interrupted.
	Close() error
}

// SharedStore is a store that several processes use at once.
type SharedStore interface {
	Store
	// Stop passes a cancel on to the Stopper of a Running record, wherever it is.
	Stop(ctx context.Context, running *Record, reason string) error
}

// Stopper is a run that a [SharedStore] can stop. The cause is a
// *protocol.Fault with the code Cancelled if another replica got a CANCEL, or
// [ErrLost]. Stop must not block, and may be called just after the run ends.
type Stopper interface {
	Stop(cause error)
}
