package demo

import (
	"context"
	"fmt"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/wilco-p2p/wilco/node"
)

// till numbers its receipts, so that a second execution would show in the reply.
type till struct{ charges atomic.Int64 }

func (t *till) charge(_ context.Context, req *node.Request) ([]byte, error) {
	return fmt.Appendf(nil, "receipt %d for %s", t.charges.Add(1), req.Body), nil
}

func duplicateKey(ctx context.Context, s *stage) error {
	const copies = 20
	var t till
	s.billing.Handle("charge", t.charge)
	var equal atomic.Int64
	var callers errgroup.Group
	const first = "receipt 1 for $40"
	for range copies {
		callers.Go(func() error {
			reply, err := s.planner.Call(ctx, s.billing.addr, "charge", []byte("$40"), node.Key("order-17"))
			if string(reply) == first {
				equal.Add(1)
			}
			return err
		})
	}
	if err := callers.Wait(); err != nil {
		return err
	}
	s.say("%d copies with the key order-17 get %q", equal.Load(), first)
	_, err := s.planner.Call(ctx, s.billing.addr, "charge", []byte("$400"), node.Key("order-17"))
	if err := s.expect("the same key for $400", err, node.ErrConflict, node.RanNo); err != nil {
		return err
	}
	return s.verify(count{"replies", equal.Load(), copies}, count{"executions", t.charges.Load(), 1})
}

func deadPeer(ctx context.Context, s *stage) error {
	var t till
	handle := func() { s.billing.Handle("refund", t.charge) }
	handle()
	refund := func(ctx context.Context, opts ...node.CallOption) ([]byte, error) {
		return s.planner.Call(ctx, s.billing.addr, "refund", []byte("$15"), opts...)
	}
	first, err := refund(ctx, node.Key("refund-4"))
	if err != nil {
		return err
	}
	s.say("billing answers the key refund-4 with %q, and stops", first)
	// A request sent before the planner knows would rightly end as unknown.
	if err := s.untilUnlinked(ctx, s.billing, s.billing.Close); err != nil {
		return err
	}
	brief, cancel := context.WithTimeout(ctx, time.Second)
	defer cancel()
	_, err = refund(brief)
	if err := s.expect("a new call with 1 s to spare", err, node.ErrDeadline, node.RanNo); err != nil {
		return err
	}
	if err := s.billing.start(ctx, handle); err != nil {
		return err
	}
	again, err := refund(ctx, node.Key("refund-4"))
	if err != nil {
		return err
	}
	s.say("billing starts again, and answers that key from its ledger on disk: %q", again)
	return s.verify(count{"executions", t.charges.Load(), 1})
}
