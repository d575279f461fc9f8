package monitor

import (
	"context"
	"log/slog"
	"sync/atomic"
	"time"

	"golang.org/x/time/rate"

	"github.com/wilco-p2p/wilco/internal/safe"
	"github.com/wilco-p2p/wilco/node"
	"github.com/wilco-p2p/wilco/protocol"
)

// logger writes events as records. A storm of failures is not also a storm of
// writes on the path of every call, and strangers cannot crowd out the rest.
type logger struct {
	*slog.Logger
	failures, strays logLimiter
}

// logLimiter bounds the rate of one sort of record, and counts those that it held back.
type logLimiter struct {
	*rate.Limiter
	skipped atomic.Int64
}

func newLogger(to *slog.Logger) *logger {
	return &logger{Logger: to, failures: logLimiter{Limiter: rate.NewLimiter(20, 200)}, strays: logLimiter{Limiter: rate.NewLimiter(1, 10)}}
}

// headline is the level and message of an event's record.
func headline(e *node.Event) (slog.Level, string) {
	switch {
	case e.Kind == node.EventBreaker && e.State == "open":
		return slog.LevelWarn, "breaker opened"
	case e.Kind == node.EventBreaker:
		return slog.LevelInfo, "breaker changed"
	case e.Kind == node.EventFallback:
		return slog.LevelWarn, "fallback used"
	case e.Err == nil, e.Kind != node.EventCalled && e.Kind != node.EventServed:
		return slog.LevelDebug, string(e.Kind)
	case e.Err.Code == node.ErrCancelled:
		return slog.LevelInfo, "cancelled"
	case e.Kind == node.EventCalled:
		return slog.LevelWarn, "call failed"
	case e.Err.Ran == node.RanNo:
		return slog.LevelWarn, "request refused"
	}
	return slog.LevelWarn, "request failed"
}

func (l *logger) event(e *node.Event) {
	ctx := context.Background()
	level, message := headline(e)
	if !l.Enabled(ctx, level) {
		return
	}
	r := &l.failures
	if e.Stray {
		r = &l.strays
	}
	// Whoever turns on debugging wants everything, and a breaker changes seldom.
	if rationed := e.Stray || e.Err != nil && !l.Enabled(ctx, slog.LevelDebug); rationed && !r.Allow() {
		r.skipped.Add(1)
		return
	}
	l.LogAttrs(ctx, level, message, attrsOf(e, r.skipped.Swap(0))...)
}

// attrsOf escapes its text itself, because a handler for JSON lets through what
// can act on a terminal.
func attrsOf(e *node.Event, skipped int64) []slog.Attr {
	attrs := make([]slog.Attr, 0, 16)
	add := func(present bool, attr slog.Attr) {
		if present {
			attrs = append(attrs, attr)
		}
	}
	text := func(key, value string) { add(value != "", slog.String(key, safe.Text(value))) }
	duration := func(key string, d time.Duration) { add(d > 0, slog.Duration(key, d.Round(time.Microsecond))) }

	text("peer", e.Peer)
	text("op", e.Op)
	add(!e.ID.IsZero(), slog.String("request", e.ID.String()))
	add(e.Span.HasTraceID(), slog.String("trace", e.Span.TraceID().String()))
	text("state", protocol.Clip(e.State))
	if err := e.Err; err != nil {
		text("code", string(err.Code))
		text("ran", string(err.Ran))
		if err.Origin != nil {
			text("downstream", string(err.Origin.Code))
		}
		text("error", messageOf(err))
	}
	duration("took", e.Took)
	duration("queued", e.Queued)
	duration("wait", e.Wait)
	add(e.Attempts > 1, slog.Int("attempts", e.Attempts))
	add(skipped > 0, slog.Int64("skipped", skipped))
	return attrs
}
