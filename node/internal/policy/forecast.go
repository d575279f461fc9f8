package policy

import (
	"context"
	"sync"
	"sync/atomic"
	"time"
)

const (
	// Until an operation has replied trialReplies times, trialRuns of its
	// handlers run at once, unless that keeps another waiting for MaxTrial.
	trialRuns    = 8
	trialReplies = 16
	// MaxTrial is the longest that a request waits to learn how much an operation replies.
	MaxTrial = 250 * time.Millisecond
)

// Forecast estimates the length of an operation's next reply, so that room can
// be found for it before its handler allocates it. The estimate follows a longer
// reply at once, and shorter ones gradually. The zero Forecast knows nothing, and
// is on trial.
type Forecast struct {
	size  atomic.Int64 // zero if it is Small
	tried atomic.Bool

	mu      sync.Mutex
	took    time.Duration // by the handler of the latest large reply
	replies int
	slots   chan struct{} // holds a token for each run on trial
	over    chan struct{} // closed with the trial
}

// Size is the estimate, or zero for a reply that needs no room.
func (f *Forecast) Size() int { return int(f.size.Load()) }

// Quiet reports whether handlers may start with no more ado.
func (f *Forecast) Quiet() bool { return f.tried.Load() && f.size.Load() == 0 }

// Observe learns from a reply.
func (f *Forecast) Observe(size int, took time.Duration) {
	if size <= Small && f.Quiet() {
		return
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	if size > Small {
		f.took = max(took, f.took/2)
	}
	f.set(max(size, f.Size()/4*3))
	f.replies++
	if f.replies >= trialReplies {
		f.endTrial()
	}
}

// Patience is how long a handler can run before it is unlikely to be one of
// those that reply at length.
func (f *Forecast) Patience() time.Duration {
	f.mu.Lock()
	defer f.mu.Unlock()
	return max(4*f.took, 2*time.Second)
}

// Overdue learns from a handler that has run for longer than Patience.
func (f *Forecast) Overdue() {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.set(f.Size() / 2)
}

func (f *Forecast) set(size int) {
	if size <= Small {
		size = 0
	}
	f.size.Store(int64(size))
}

// TryEnter reports whether a handler may start now, and whether it is then on
// trial and must Leave.
func (f *Forecast) TryEnter() (ok, onTrial bool) {
	if f.tried.Load() {
		return true, false
	}
	slots, _ := f.trial()
	select {
	case slots <- struct{}{}:
		return true, true
	default:
		return false, false
	}
}

// Enter is TryEnter that waits. After patience it concludes that the handlers
// are slow, and ends the trial.
func (f *Forecast) Enter(ctx context.Context, patience time.Duration) (onTrial bool, _ error) {
	if f.tried.Load() {
		return false, nil
	}
	slots, over := f.trial()
	select {
	case slots <- struct{}{}:
		return true, nil
	case <-over:
	case <-time.After(patience):
		f.mu.Lock()
		defer f.mu.Unlock()
		f.endTrial()
	case <-ctx.Done():
		return false, context.Cause(ctx)
	}
	return false, nil
}

// Leave ends a run that was on trial.
func (f *Forecast) Leave() {
	slots, _ := f.trial()
	<-slots
}

func (f *Forecast) trial() (slots, over chan struct{}) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.slots == nil {
		f.slots, f.over = make(chan struct{}, trialRuns), make(chan struct{})
	}
	return f.slots, f.over
}

// endTrial needs f.mu.
func (f *Forecast) endTrial() {
	if !f.tried.Swap(true) && f.over != nil {
		close(f.over)
	}
}
