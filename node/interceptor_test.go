package node_test

import (
	"context"
	"errors"
	"io/fs"
	"testing"
	"testing/synctest"

	"github.com/wilco-p2p/wilco/node"
)

func TestALateNextDoesNotMakeACallThatWasReportedUnsent(t *testing.T) {
	var late func(context.Context) error
	withInterceptors(t, func(t *testing.T, a *node.Node) {
		var info node.Info
		_, err := a.Call(t.Context(), "b", "op", nil, node.Report(&info))
		wantError(t, err, node.ErrBadRequest, node.RanNo)
		if err := late(t.Context()); err == nil || info.Attempts > 0 {
			t.Errorf("next returned %v, after %d attempts", err, info.Attempts)
		}
	}, func(_ context.Context, _ *node.Call, next func(context.Context) error) error {
		late = next
		return fs.ErrInvalid
	})
}

func TestACallOutlastsAnInterceptorThatLeavesNextRunning(t *testing.T) {
	withInterceptors(t, func(t *testing.T, a *node.Node) {
		_, err := a.Call(t.Context(), "b", "other", nil)
		wantError(t, err, node.ErrUnknownOp, node.RanNo)
	}, func(ctx context.Context, _ *node.Call, next func(context.Context) error) error {
		go func() { _ = next(ctx) }()
		synctest.Wait() // The call has begun, and waits for the network.
		return nil
	})
}

func TestAPanicThatAnInterceptorRecoversIsNoSuccess(t *testing.T) {
	withInterceptors(t, func(t *testing.T, a *node.Node) {
		_, err := a.Call(t.Context(), "b", "op", nil, node.Check(func([]byte) error { panic("in the check") }))
		wantError(t, err, node.ErrCancelled, node.RanUnknown)
	}, func(ctx context.Context, _ *node.Call, next func(context.Context) error) error {
		defer func() { _ = recover() }()
		return next(ctx)
	})
}

func TestASendThatAnInterceptorFailsOnceQueuedIsNamedByItsError(t *testing.T) {
	withInterceptors(t, func(t *testing.T, a *node.Node) {
		id, err := a.Send(t.Context(), "b", "op", nil)
		if e := wantError(t, err, node.ErrInvalidReply, node.RanUnknown); id.IsZero() || e.ID != id {
			t.Errorf("the send is %v, and its error names %v", id, e.ID)
		}
		if s := must(a.Result(t.Context(), node.Query{ID: id, Wait: true})); s.State != node.StateDone {
			t.Errorf("the send is %s", s.State)
		}
	}, func(ctx context.Context, _ *node.Call, next func(context.Context) error) error {
		return errors.Join(next(ctx), fs.ErrInvalid)
	})
}

func TestATypedStreamMayBeMadeOnAnInterceptorsGoroutine(t *testing.T) {
	withInterceptors(t, func(t *testing.T, a *node.Node) {
		var values []string
		for value, err := range node.StreamJSON[string](t.Context(), a, "b", "op", nil) {
			check(err)
			values = append(values, value)
		}
		if len(values) != 1 || values[0] != "map[]" {
			t.Errorf("got %q", values)
		}
	}, func(ctx context.Context, _ *node.Call, next func(context.Context) error) error {
		ended := make(chan error)
		go func() { ended <- next(ctx) }()
		return <-ended
	})
}
