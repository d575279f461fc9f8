package policy

import (
	"runtime"
	"runtime/debug"
	"time"
)

const (
	// burst is the least peak of held bytes after which a forced collection is worthwhile.
	burst        = 12 << 20
	trimInterval = 10 * time.Second
	// trims is how many collections follow a burst. One is not enough, because the
	// ledger goes on writing, and making garbage, after the replies have gone.
	trims = 4
)

// trimmer returns the memory of a burst to the operating system. An idle Go
// program collects its garbage only every two minutes, and gives the pages back
// more slowly still. The quota's mutex guards it.
type trimmer struct {
	// peak is the most that was held since the last trim, and recent the most since
	// the timer last fired.
	peak, recent int
	timer        *time.Timer // runs from the start of a burst until its trim
	owed         int         // how many trims are still to come
	closed       bool
}

func (t *trimmer) note(q *Quota) {
	t.recent = max(t.recent, q.node.held())
	if t.recent >= burst && t.timer == nil && !t.closed {
		t.timer = time.AfterFunc(trimInterval, q.trim)
	}
}

func (q *Quota) trim() {
	if q.trimIsDue() {
		runtime.GC() // What a sync.Pool holds outlives one collection.
		debug.FreeOSMemory()
	}
}

// trimIsDue reports whether to collect now, and sets the timer. Trims begin once the
// quota has held less than half of its peak for a whole interval.
func (q *Quota) trimIsDue() bool {
	q.mu.Lock()
	defer q.mu.Unlock()
	t := &q.trimmer
	if t.closed {
		return false
	}
	switch {
	case t.recent < t.peak/2 && t.peak >= burst:
		t.peak, t.owed = t.recent, trims
	case t.recent >= burst:
		t.peak, t.owed = max(t.peak, t.recent), 0
	}
	due := t.owed > 0
	t.owed = max(t.owed-1, 0)
	t.recent = q.node.held()
	if t.peak < burst && t.owed == 0 {
		t.timer = nil
	} else {
		t.timer.Reset(trimInterval)
	}
	return due
}

// Close stops the quota's timer. Holds go on working.
func (q *Quota) Close() {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.trimmer.closed = true
	if q.trimmer.timer != nil {
		q.trimmer.timer.Stop()
	}
}
