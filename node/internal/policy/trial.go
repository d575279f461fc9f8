package policy

import (
	"context"
	"sync"
	"sync/atomic"
	"time"
)

const (
	// trialRuns is how many handlers run at once during a trial. That many replies
	// of the greatest length fit well within the default peer_bytes.
	trialRuns = 10
	// MaxTrial is how long a handler runs before its operation counts as slow.
	MaxTrial = 250 * time.Millisecond
)

// Trial is a new operation's slow start. Nothing is known yet of the length of its
// replies, so only trialRuns of its handlers run at once. The trial ends with the
// first long reply, after trialRuns short ones, or when a handler has run for MaxTrial.
type Trial struct {
	over atomic.Bool

	made   sync.Once
	places chan struct{} // a semaphore, with a token for each request on trial
	ended  chan struct{}
}

// TryEnter reports whether a request may go on now, and whether it is then on
// trial and must Leave.
func (t *Trial) TryEnter() (ok, onTrial bool) {
	if t.over.Load() {
		return true, false
	}
	t.init()
	select {
	case t.places <- struct{}{}:
		return true, true
	default:
		return false, false
	}
}

// Enter is TryEnter that waits. It fails with the cause of ctx.
func (t *Trial) Enter(ctx context.Context) (onTrial bool, _ error) {
	if ok, onTrial := t.TryEnter(); ok {
		return onTrial, nil
	}
	select {
	case t.places <- struct{}{}:
		return true, nil
	case <-t.ended:
		return false, nil
	case <-ctx.Done():
		return false, context.Cause(ctx)
	}
}

// Watch times a handler that is on trial. Call stop when it returns.
func (t *Trial) Watch() (stop func()) { return countdown(MaxTrial, t.end) }

// Leave gives a request's place in the trial to another.
func (t *Trial) Leave() { <-t.places }

func (t *Trial) end() {
	t.init()
	if !t.over.Swap(true) {
		close(t.ended)
	}
}

func (t *Trial) init() {
	t.made.Do(func() { t.places, t.ended = make(chan struct{}, trialRuns), make(chan struct{}) })
}
