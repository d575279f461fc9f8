package demo

import (
	"context"
	"errors"
	"strconv"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/wilco-p2p/wilco/node"
)

func cutLink(ctx context.Context, s *stage) error {
	const calls = 100
	var executions, replies atomic.Int64
	allRunning, finish := make(chan struct{}), make(chan struct{})
	s.research.Handle("search", func(ctx context.Context, req *node.Request) ([]byte, error) {
		if executions.Add(1) == calls {
			close(allRunning)
		}
		_, err := await(ctx, finish)
		return req.Body, err
	})
	callers, calling := errgroup.WithContext(ctx)
	for i := range calls {
		callers.Go(func() error {
			reply, err := s.planner.Call(calling, s.research.addr, "search", []byte(strconv.Itoa(i)))
			if string(reply) == strconv.Itoa(i) {
				replies.Add(1)
			}
			return err
		})
	}
	_, err := await(calling, allRunning)
	if err == nil {
		s.say("research is running all %d when a proxy begins to drop every packet", calls)
		err = s.cutUntilNoticed(calling)
	}
	close(finish)
	if err := errors.Join(err, callers.Wait()); err != nil {
		return err
	}
	s.say("it dials again, and picks up each call by its request ID")
	return s.verify(count{"replies", replies.Load(), calls}, count{"executions", executions.Load(), calls})
}

func (s *stage) cutUntilNoticed(ctx context.Context) error {
	cut := time.Now()
	defer s.wire.cut.Store(false)
	if err := s.untilUnlinked(ctx, s.research, func() error { s.wire.cut.Store(true); return nil }); err != nil {
		return err
	}
	s.say("the planner gives the link up for dead after %s", since(cut))
	return nil
}

func slowPeer(ctx context.Context, s *stage) error {
	const silence = 3 * time.Second
	var executions atomic.Int64
	s.research.Handle("think", counted(&executions, func(ctx context.Context, _ *node.Request) ([]byte, error) {
		_, err := await(ctx, time.After(silence))
		return []byte("42"), err
	}))
	s.say("research thinks in silence for longer than that, but its node answers pings")
	begun := time.Now()
	reply, err := s.planner.Call(ctx, s.research.addr, "think", nil)
	if err != nil {
		return err
	}
	s.say("the planner waits, and gets %q after %s", reply, since(begun))
	return s.verify(count{"executions", executions.Load(), 1})
}
