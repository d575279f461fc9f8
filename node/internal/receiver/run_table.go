package receiver

import (
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/wilco-p2p/wilco/dedup"
	"github.com/wilco-p2p/wilco/node/internal/core"
)

// runTable holds what this process has queued or running.
type runTable struct {
	mu    sync.Mutex
	byKey map[dedup.Key]*Run
	peak  int // the most that byKey has held

	// unannounced lists, oldest first, the runs that are younger than acceptedDelay.
	// One timer serves them all, and is nil unless it is running.
	unannounced   core.List[Run]
	acceptedTimer *time.Timer
}

// enter returns the run of m's record, which is new if first is true.
func (t *runTable) enter(m *message) (r *Run, first bool) {
	fresh := newRun(m)
	t.mu.Lock()
	defer t.mu.Unlock()
	if r = t.byKey[fresh.key]; r != nil {
		return r, false
	}
	t.byKey[fresh.key] = fresh
	t.peak = max(t.peak, len(t.byKey))
	if m.request != nil {
		t.unannounced.Add(&fresh.unannounced, fresh)
		t.setAcceptedTimer()
	}
	return fresh, true
}

func (t *runTable) remove(r *Run) {
	const burst = 1024
	t.mu.Lock()
	defer t.mu.Unlock()
	delete(t.byKey, r.key)
	t.unannounced.Remove(&r.unannounced)
	if len(t.byKey) == 0 && t.peak > burst {
		t.byKey, t.peak = map[dedup.Key]*Run{}, 0 // A map never shrinks.
	}
}

func (t *runTable) find(key dedup.Key) *Run {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.byKey[key]
}

func (t *runTable) all() []*Run {
	t.mu.Lock()
	defer t.mu.Unlock()
	return slices.Collect(maps.Values(t.byKey))
}
