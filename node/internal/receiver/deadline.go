package receiver

import (
	"context"
	"errors"
	"time"

	"github.com/wilco-p2p/wilco/node/internal/core"
)

// deadlinesOf is m's deadline under the operator's caps, and without them.
func (r *Run) deadlinesOf(m *message) (capped, asked time.Time) {
	remaining := m.request.Remaining.Duration()
	timeout := min(remaining, r.rc.rt.Limits.Timeout)
	if r.pool != nil {
		timeout = min(timeout, r.pool.Timeout)
	}
	return m.arrived.Add(timeout), m.arrived.Add(remaining)
}

// extendDeadline gives a queued run the deadline of m, if that is later. Several
// calls may share a key, and none should lose its time to a shorter one (spec R10).
// It reports whether the run can still start on m's behalf, and needs r.mu.
func (r *Run) extendDeadline(m *message) bool {
	if !r.msg.namesCurrentLedger() || errors.Is(r.stopCause(time.Now()), context.DeadlineExceeded) {
		return false
	}
	capped, asked := r.deadlinesOf(m)
	r.callerDeadline = core.Later(r.callerDeadline, asked)
	if capped.After(r.deadline) {
		r.deadline = capped
		if r.queue.timer.Stop() {
			r.queue.timer.Reset(time.Until(capped))
		}
	}
	return true
}

// remaining is the time from the run's arrival to the latest deadline of its callers.
func (r *Run) remaining() time.Duration {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.callerDeadline.Sub(r.msg.arrived)
}

// deadlineIsCapped reports whether a caller still has time at the run's deadline.
func (r *Run) deadlineIsCapped() bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.deadline.Before(r.callerDeadline)
}
