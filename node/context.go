package node

import (
	"context"
	"errors"
	"log/slog"
	"time"

	"go.opentelemetry.io/otel/trace"

	"github.com/wilco-p2p/wilco/node/internal/core"
	"github.com/wilco-p2p/wilco/protocol"
)

// handlerContext is a run as a context.Context. It builds the real thing, with
// its timer and trace, only when a handler first looks.
type handlerContext struct{ run *run }

func (h handlerContext) Deadline() (time.Time, bool) { return h.run.deadline, true }
func (h handlerContext) Done() <-chan struct{}       { return h.run.context().Done() }
func (h handlerContext) Err() error                  { return h.run.context().Err() }

func (h handlerContext) Value(key any) any {
	if key == (core.ParentKey{}) {
		return h.run
	}
	return h.run.context().Value(key)
}

type runContext struct {
	context.Context
	cancel  context.CancelCauseFunc
	lineage core.Lineage
}

func (r *run) context() *runContext {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.contextLocked()
}

func (r *run) contextLocked() *runContext {
	if r.ctx != nil {
		return r.ctx
	}
	l := core.LineageOf(r.request)
	ctx, cancel := context.WithCancelCause(trace.ContextWithSpanContext(context.Background(), l.Span))
	if r.cause != nil {
		cancel(r.cause)
	}
	ctx, stopTimer := context.WithDeadline(ctx, r.deadline)
	r.ctx = &runContext{ctx, func(cause error) { cancel(cause); stopTimer() }, l}
	return r.ctx
}

// stop needs r.mu. The first cause stands, and that may be the deadline.
func (r *run) stop(cause error) {
	if r.stopped(time.Now()) != nil {
		return
	}
	if f, ok := errors.AsType[*protocol.Fault](cause); ok {
		cause = core.Cancelled(f.Message) // by way of another replica
	}
	r.cause = cause
	if r.queue != nil {
		r.queue.cancel(cause)
	}
	if r.ctx != nil {
		r.ctx.cancel(cause)
	}
}

// stopped is why the run should not go on at now, or nil. It needs r.mu.
func (r *run) stopped(now time.Time) error {
	if r.cause == nil && !now.Before(r.deadline) {
		return context.DeadlineExceeded
	}
	return r.cause
}

// endCause is the cause for the context of a handler that returned err. If the
// request may start afresh, its steps in flight must not be cancelled.
func (r *run) endCause(err error) error {
	v, chosen := errors.AsType[*verdict](err)
	if chosen && (v.code == ErrBusy || r.op.rerunnable() && (v.code == ErrInterrupted || v.overloaded)) {
		return core.ErrRunsAgain
	}
	return core.ErrReturned
}

// release ends, with cause, the context of a handler that has returned. It says
// why the handler had been told to stop, if it had.
func (r *run) release(now time.Time, cause error) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	why := r.stopped(now)
	r.returned = true
	if why == nil {
		r.cause = cause
		if r.ctx != nil {
			r.ctx.cancel(cause)
		}
	}
	return why
}

// lineage is the one that the handler saw, if it looked.
func (r *run) lineage() core.Lineage {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.ctx != nil {
		return r.ctx.lineage
	}
	return core.LineageOf(r.request)
}

func (r *run) logger() *slog.Logger {
	return r.node.rt.Log.With("op", r.request.Op, "caller", r.key.Caller, "request", r.id, "trace", r.context().lineage.Span.TraceID())
}
