package kv

import (
	"context"
	"time"

	"github.com/cockroachdb/pebble/v2"
)

// sealDelay is the time without a commit after which the log is sealed, and the
// least time between two renames of the witness.
const sealDelay = 100 * time.Millisecond

// keepSealing does what follows commits, off their path. While they come it
// advances the witness. When they pause it commits an empty batch, so that the
// last of them has a record after it, and damage to it is noticed too.
func (d *DB) keepSealing(ctx context.Context) {
	for await(ctx, d.committed) {
		for busy := true; busy; {
			d.dir.advanceWitness(d.fsys)
			if !await(ctx, time.After(sealDelay)) {
				return
			}
			select {
			case <-d.committed:
			default:
				busy = false
			}
		}
		_ = d.commit(func(*pebble.Batch) error { return nil }) // failsafeFS reports a failure of the disk.
	}
}

// await reports whether c delivered before ctx ended.
func await[T any](ctx context.Context, c <-chan T) bool {
	select {
	case <-c:
		return true
	case <-ctx.Done():
		return false
	}
}

// signal leaves a token in c, which has room for one.
func signal(c chan<- struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}
