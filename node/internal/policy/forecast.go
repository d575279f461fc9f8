package policy

import (
	"sync"
	"sync/atomic"
	"time"
)

// Forecast estimates the length of an operation's next reply, so that room can
// be found for it before its handler allocates it. The estimate follows a longer
// reply at once, and shorter ones gradually. The zero Forecast knows nothing yet.
type Forecast struct {
	// Trial limits the operation's first burst of requests, until there is an estimate.
	Trial Trial

	size atomic.Int64 // zero if it is small

	mu      sync.Mutex
	took    time.Duration // how long the handlers of recent long replies ran
	replies int           // how many have been observed
}

// Size is the estimate, or zero for a reply that needs no room.
func (f *Forecast) Size() int { return int(f.size.Load()) }

// Observe learns from a reply, and from how long its handler took.
func (f *Forecast) Observe(size int, took time.Duration) {
	if size <= small && f.Size() == 0 && f.Trial.over.Load() {
		return
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	f.set(max(size, f.Size()/4*3))
	f.replies++
	if size > small {
		f.took = max(took, f.took/2)
	}
	if size > small || f.replies >= trialRuns {
		f.Trial.end()
	}
}

// Watch empties h, the room for a handler's reply, if the handler runs much longer
// than those whose replies were long. If others are waiting for room it also lowers
// the estimate. Otherwise one long reply would keep many slow handlers with short
// replies from running at once. Call stop when the handler returns.
func (f *Forecast) Watch(h *Hold) (stop func()) {
	f.mu.Lock()
	limit := max(4*f.took, time.Second)
	f.mu.Unlock()
	return countdown(limit, func() {
		if h.Wanted() {
			f.mu.Lock()
			f.set(min(f.Size(), h.Size()/4))
			f.mu.Unlock()
		}
		h.DropExpected()
	})
}

func (f *Forecast) set(size int) {
	if size <= small {
		size = 0
	}
	f.size.Store(int64(size))
}
