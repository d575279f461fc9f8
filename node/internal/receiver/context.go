package receiver

import (
	"context"
	"errors"
	"log/slog"
	"time"

	"go.opentelemetry.io/otel/trace"

	"github.com/wilco-p2p/wilco/node/internal/core"
	"github.com/wilco-p2p/wilco/protocol"
)

// handlerContext is a run as a context.Context. It builds the real context, with its
// timer and trace, only when a handler first uses it.
type handlerContext struct{ run *Run }

func (h handlerContext) Deadline() (time.Time, bool) { return h.run.deadline, true }
func (h handlerContext) Done() <-chan struct{}       { return h.run.context().Done() }
func (h handlerContext) Err() error                  { return h.run.context().Err() }

func (h handlerContext) Value(key any) any {
	if key == (core.ParentKey{}) {
		return h.run
	}
	return h.run.context().Value(key)
}

// runContext is the real context behind a handlerContext.
type runContext struct {
	context.Context
	cancel  context.CancelCauseFunc
	lineage core.Lineage
}

func (r *Run) context() *runContext {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.contextLocked()
}

func (r *Run) contextLocked() *runContext {
	if r.ctx != nil {
		return r.ctx
	}
	l := core.LineageOf(r.msg.request)
	ctx, cancel := context.WithCancelCause(trace.ContextWithSpanContext(context.Background(), l.Span))
	if r.cause != nil {
		cancel(r.cause)
	}
	ctx, stopTimer := context.WithDeadline(ctx, r.deadline)
	r.ctx = &runContext{ctx, func(cause error) { cancel(cause); stopTimer() }, l}
	return r.ctx
}

// Draining is closed when the node begins to shut down.
func (r *Run) Draining() <-chan struct{} { return r.rc.rt.Drained() }

// Stop ends the run's context. It implements dedup.Stopper.
func (r *Run) Stop(cause error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.stop(cause)
}

func (r *Run) stopUnlessStarted(cause error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.stage < started {
		r.stop(cause)
	}
}

// stop does nothing if the run has been stopped already, or is past its deadline.
// It needs r.mu.
func (r *Run) stop(cause error) {
	if r.stopCause(time.Now()) != nil {
		return
	}
	if f, ok := errors.AsType[*protocol.Fault](cause); ok {
		cause = core.Cancelled(f.Message) // The CANCEL came by way of another replica.
	}
	r.cause = cause
	if r.queue != nil {
		r.queue.cancel(cause)
	}
	if r.ctx != nil {
		r.ctx.cancel(cause)
	}
}

// stopCause is why the run should not go on at now, or nil. It needs r.mu.
func (r *Run) stopCause(now time.Time) error {
	if r.cause == nil && !now.Before(r.deadline) {
		return context.DeadlineExceeded
	}
	return r.cause
}

// causeAfter is the cause with which to end the context of a handler that returned
// err. If the request may start afresh, its steps in flight must not be cancelled.
func (r *Run) causeAfter(err error) error {
	chosen := handlerErrorOf(err)
	if chosen.Code == protocol.Busy || r.op.rerunnable() && (chosen.Code == protocol.Interrupted || chosen.Overloaded) {
		return core.ErrRunsAgain
	}
	return core.ErrReturned
}

// endContext ends, with cause, the context of a handler that has returned. It returns
// the reason why the handler had been told to stop, if it had.
func (r *Run) endContext(now time.Time, cause error) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	stopped := r.stopCause(now)
	r.returned = true
	if stopped == nil {
		r.cause = cause
		if r.ctx != nil {
			r.ctx.cancel(cause)
		}
	}
	return stopped
}

// lineage is the run's place in its trace. If the handler used its context, it is
// the one that the handler saw.
func (r *Run) lineage() core.Lineage {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.ctx != nil {
		return r.ctx.lineage
	}
	return core.LineageOf(r.msg.request)
}

func (r *Run) logger() *slog.Logger {
	return r.rc.rt.Log.With("op", r.msg.request.Op, "caller", r.key.Caller, "request", r.key.ID, "trace", r.context().lineage.Span.TraceID())
}
