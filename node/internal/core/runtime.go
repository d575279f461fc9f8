package core

import (
	"context"
	"log/slog"
	"sync/atomic"
	"time"

	"github.com/wilco-p2p/wilco/node/internal/policy"
)

// Limits are those of a node's limits that bind both its calls and its runs.
type Limits struct {
	Body, Hops           int
	PeerBytes, NodeBytes int
	Timeout              time.Duration
}

// Runtime is one node's lifetime, and what all its parts use.
type Runtime struct {
	// ID is the node's peer ID.
	ID     string
	Limits Limits
	Log    *slog.Logger
	// Wall is the wall clock's reading of a time.
	Wall  func(time.Time) time.Time
	Quota *policy.Quota
	Observers

	// Life ends when the node closes, and Close waits for its Tasks.
	Life context.Context
	Tasks
	// Active counts the calls, inbound requests and deliveries that Shutdown waits for.
	Active atomic.Int64

	end      context.CancelCauseFunc
	draining atomic.Bool
	drained  chan struct{}
}

// NewRuntime returns a runtime that lives until End. Close must follow.
func NewRuntime(id string, limits Limits, log *slog.Logger, wall func(time.Time) time.Time) *Runtime {
	r := &Runtime{ID: id, Limits: limits, Log: log, Wall: wall, drained: make(chan struct{})}
	r.Quota = policy.NewQuota(limits.PeerBytes, limits.NodeBytes)
	r.Life, r.end = context.WithCancelCause(context.Background())
	return r
}

// Drain begins the shutdown, and reports whether it had not begun already.
func (r *Runtime) Drain() bool {
	if r.draining.Swap(true) {
		return false
	}
	close(r.drained)
	return true
}

// Draining reports whether the shutdown has begun.
func (r *Runtime) Draining() bool { return r.draining.Load() }

// Drained is closed when the shutdown begins.
func (r *Runtime) Drained() <-chan struct{} { return r.drained }

// End ends Life.
func (r *Runtime) End() { r.end(ErrNodeClosed) }

// Close waits for the tasks, which End has told to stop.
func (r *Runtime) Close() {
	r.CloseAndWait()
	r.Quota.Close()
}

// WaitWhile polls busy, and reports whether that turned false before ctx or Life ended.
func (r *Runtime) WaitWhile(ctx context.Context, busy func() bool) bool {
	for pause := time.Millisecond; busy(); pause = min(2*pause, 50*time.Millisecond) {
		select {
		case <-time.After(pause):
		case <-ctx.Done():
			return false
		case <-r.Life.Done():
			return false
		}
	}
	return true
}
