package policy

import (
	"runtime"
	"runtime/debug"
	"time"
)

const (
	// burst is how much must have been held for its return to be worth a collection.
	burst        = 12 << 20
	trimInterval = 15 * time.Second
)

// trimmer returns the memory of a burst to the operating system. An idle Go
// program collects its garbage only every two minutes, and gives the pages back
// more slowly still. The quota's mutex guards it.
type trimmer struct {
	// peak is the most that was held since the last trim, and recent since the last look.
	peak, recent int
	timer        *time.Timer // runs from the start of a burst until its trim
	closed       bool
}

func (t *trimmer) note(q *Quota) {
	t.recent = max(t.recent, q.node.held())
	if t.recent >= burst && t.timer == nil && !t.closed {
		t.timer = time.AfterFunc(trimInterval, q.trim)
	}
}

func (q *Quota) trim() {
	if q.burstIsOver() {
		runtime.GC() // What a sync.Pool holds outlives one collection.
		debug.FreeOSMemory()
	}
}

// burstIsOver reports whether a whole interval has passed at under half the peak.
func (q *Quota) burstIsOver() bool {
	q.mu.Lock()
	defer q.mu.Unlock()
	t := &q.trimmer
	if t.closed {
		return false
	}
	over := t.recent < t.peak/2
	t.peak = max(t.peak, t.recent)
	if over {
		t.peak = t.recent
	}
	t.recent = q.node.held()
	if t.peak < burst {
		t.timer = nil
	} else {
		t.timer.Reset(trimInterval)
	}
	return over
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
