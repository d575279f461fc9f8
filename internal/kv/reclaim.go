package kv

import (
	"context"
	"sync"
	"time"

	"github.com/cockroachdb/pebble/v2"
)

const (
	// A database may take twice the size of what is live, and this much more.
	// It covers the write-ahead logs, and the tables that wait in level 0.
	slack = 64 << 20
	// reclaimDelay is the least time between two looks at the space in use.
	reclaimDelay = time.Second
	// maxRecycledLog is the size above which a write-ahead log is not used again.
	// A large batch makes a large log, and a file that is recycled never shrinks.
	maxRecycledLog = memTableSize + memTableSize/2
	// maxLogs is how many logs Pebble keeps: one in use, and three to recycle.
	maxLogs = 4
)

// liveSize is the owner's estimate of what the database holds.
type liveSize struct {
	changed chan struct{}

	mu   sync.Mutex
	now  int64
	peak int64 // since the last compaction began
}

// SetLive says about how many bytes the committed keys and values add up to. The
// database compacts itself when it takes much more than that. It is cheap.
func (d *DB) SetLive(bytes int64) {
	d.live.mu.Lock()
	defer d.live.mu.Unlock()
	d.live.now, d.live.peak = bytes, max(d.live.peak, bytes)
	signal(d.live.changed)
}

// keepReclaiming makes disk use follow what is live. Pebble compacts only as new
// writes push old ones down, so by itself it keeps deleted values for as long as
// few writes come. A compaction rewrites what is live, and waits for as much
// garbage, so it at most doubles the cost of writing.
func (d *DB) keepReclaiming(ctx context.Context) {
	var floor int64 // what the last compaction left
	for await(ctx, d.live.changed) && await(ctx, time.After(reclaimDelay)) {
		if d.Err() == nil && d.live.outgrown(d.spaceUsed(), floor) {
			d.compact(ctx, nil, []byte{0xff})
			d.dropLargeLogs()
			floor = d.spaceUsed()
			signal(d.live.changed) // More may have been deleted meanwhile.
		}
	}
}

// outgrown reports whether a compaction is due, and if so notes that it begins.
// The estimate may be too low, so something must have changed since the last.
func (l *liveSize) outgrown(used, floor int64) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	due := used > 2*l.now+slack && (used > 2*floor || l.now < l.peak/2)
	if due {
		l.peak = l.now
	}
	return due
}

// spaceUsed leaves out the files that are about to be deleted.
func (d *DB) spaceUsed() (bytes int64) {
	if m := d.metrics(); m != nil {
		bytes = int64(m.Table.Local.LiveSize + m.WAL.PhysicalSize + m.WAL.ObsoletePhysicalSize) //nolint:gosec // a size
	}
	return bytes
}

// metrics is nil if the database is closed, or its disk has failed.
func (d *DB) metrics() (m *pebble.Metrics) {
	_ = d.use(func(db *pebble.DB) error { m = db.Metrics(); return nil })
	return m
}

// dropLargeLogs takes each log through its recycling, in which failsafeFS
// replaces a large one.
func (d *DB) dropLargeLogs() {
	for range maxLogs {
		m := d.metrics()
		if m == nil || m.WAL.PhysicalSize+m.WAL.ObsoletePhysicalSize <= maxLogs*maxRecycledLog || d.use((*pebble.DB).Flush) != nil {
			return
		}
	}
}

// Reclaim frees the space of the deleted keys in [from, to) now, and not as later
// writes push them out. It rewrites the live ones, and may wait as Commit does.
func (d *DB) Reclaim(from, to []byte) { d.compact(context.Background(), from, to) }

// compact works in pieces, so that Pebble's own compactions get their turns.
func (d *DB) compact(ctx context.Context, from, to []byte) {
	err := d.use(func(db *pebble.DB) error { return db.Compact(ctx, from, to, true) })
	if err != nil && ctx.Err() == nil {
		d.dir.Logger.Warn("cannot reclaim space", "error", err)
	}
}
