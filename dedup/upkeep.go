package dedup

import (
	"context"
	"sync"
	"time"

	"github.com/wilco-p2p/wilco/protocol"
)

const (
	// maxForgets bounds the IDs that wait to be forgotten. More are left to expire.
	maxForgets = 1 << 18
	// sweepStep is how many records a sweep takes on at a time.
	sweepStep = 1024
	// A sweep comes every quarter of the grace, within these bounds.
	minSweepInterval = 10 * time.Millisecond
	maxSweepInterval = 15 * time.Second
)

// forgetQueue holds FORGETs between a link's reader and the store.
type forgetQueue struct {
	ready chan struct{}

	mu      sync.Mutex
	waiting []forgetting
	ids     int
}

type forgetting struct {
	caller string
	verb   verb
	ids    protocol.IDs
}

// Forget drops and buries results that their caller has (R14), soon. It does
// not wait, and keeps no reference to f.
func (l *Ledger) Forget(caller string, f *protocol.Forget) {
	l.forgets.add(caller, verbDrop, f.Drop)
	l.forgets.add(caller, verbBury, f.Bury)
}

func (q *forgetQueue) add(caller string, v verb, ids protocol.IDs) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if ids.Len() == 0 || q.ids+ids.Len() > maxForgets {
		return
	}
	q.ids += ids.Len()
	q.waiting = append(q.waiting, forgetting{caller, v, append(protocol.IDs(nil), ids...)})
	signal(q.ready)
}

// drain empties the queue.
func (q *forgetQueue) drain(yield func(Change) bool) {
	q.mu.Lock()
	waiting := q.waiting
	q.waiting, q.ids = nil, 0
	q.mu.Unlock()
	for _, f := range waiting {
		for i := range f.ids.Len() {
			if !yield(Change{Key: Key{f.caller, f.ids.At(i)}, verb: f.verb}) {
				return
			}
		}
	}
}

func (l *Ledger) keepForgetting(ctx context.Context) {
	drain := l.forgets.drain
	for {
		select {
		case <-l.forgets.ready:
			if err := l.store.Tidy(ctx, drain); err != nil {
				l.options.Logger.Debug("forgotten records are left to expire", "error", err)
			}
		case <-ctx.Done():
			return
		}
	}
}

func (l *Ledger) keepSweeping(ctx context.Context) {
	ticker := time.NewTicker(min(max(l.options.Grace/4, minSweepInterval), maxSweepInterval))
	defer ticker.Stop()
	for {
		select {
		case <-ticker.C:
			if err := l.sweep(ctx); err != nil && ctx.Err() == nil {
				l.options.Logger.Warn("cannot sweep expired records from the ledger", "error", err)
			}
		case <-ctx.Done():
			return
		}
	}
}

// sweep removes the records whose time is up. Nothing else does: until then an
// expired record answers like any other, which is always safe.
func (l *Ledger) sweep(ctx context.Context) error {
	for ctx.Err() == nil {
		due, err := l.store.Due(ctx, sweepStep)
		if err != nil || len(due) == 0 {
			return err
		}
		err = l.store.Tidy(ctx, func(yield func(Change) bool) {
			for _, key := range due {
				if !yield(Change{Key: key, verb: verbExpire}) {
					return
				}
			}
		})
		if err != nil || len(due) < sweepStep {
			return err
		}
	}
	return nil
}

// signal leaves a token in c, which has room for one.
func signal(c chan<- struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}
