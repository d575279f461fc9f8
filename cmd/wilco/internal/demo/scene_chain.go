package demo

import (
	"context"
	"errors"
	"sync/atomic"

	"github.com/wilco-p2p/wilco/node"
)

func cancelChain(ctx context.Context, s *stage) error {
	var executions atomic.Int64
	calling, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	const reason = "the user closed the tab"
	heard := make(chan error, 1)
	s.billing.Handle("quote", counted(&executions, func(ctx context.Context, _ *node.Request) ([]byte, error) {
		cancel(errors.New(reason))
		<-ctx.Done()
		heard <- context.Cause(ctx)
		return nil, ctx.Err()
	}))
	s.research.Handle("report", counted(&executions, func(ctx context.Context, _ *node.Request) ([]byte, error) {
		return s.research.Call(ctx, s.billing.addr, "quote", nil)
	}))
	s.say("research is waiting for billing when the planner cancels")
	_, err := s.planner.Call(calling, s.research.addr, "report", nil)
	if err := s.expect("the planner's call", err, node.ErrCancelled, node.RanYes); err != nil {
		return err
	}
	cause, err := await(ctx, heard)
	if e, ok := errors.AsType[*node.Error](cause); !ok || e.Message != reason {
		return errors.Join(errors.New("billing did not hear why"), cause, err)
	}
	s.say("billing, two hops away, stops because %q", reason)
	return s.verify(count{"executions in the chain", executions.Load(), 2})
}
