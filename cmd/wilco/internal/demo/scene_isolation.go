package demo

import (
	"context"
	"errors"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/wilco-p2p/wilco/node"
)

// The pool that the bulkhead scene fills.
const (
	smallPool  = "crawlers"
	smallSlots = 4
)

func bulkhead(ctx context.Context, s *stage) error {
	var crawls, checks atomic.Int64
	full, finish := make(chan struct{}), make(chan struct{})
	s.research.Handle("crawl", func(ctx context.Context, _ *node.Request) ([]byte, error) {
		if crawls.Add(1) == smallSlots {
			close(full)
		}
		_, err := await(ctx, finish)
		return nil, err
	}, node.InPool(smallPool))
	s.research.Handle("check", counted(&checks, func(context.Context, *node.Request) ([]byte, error) { return nil, nil }))
	crawlers, crawling := errgroup.WithContext(ctx)
	for range smallSlots {
		crawlers.Go(func() error {
			_, err := s.planner.Call(crawling, s.research.addr, "crawl", nil)
			return err
		})
	}
	_, err := await(crawling, full)
	if err == nil {
		s.say("%d crawls hang, and fill their pool", smallSlots)
		err = s.besideAFullPool(ctx)
	}
	close(finish)
	if err := errors.Join(err, crawlers.Wait()); err != nil {
		return err
	}
	return s.verify(count{"crawls", crawls.Load(), smallSlots}, count{"checks", checks.Load(), 1})
}

func (s *stage) besideAFullPool(ctx context.Context) error {
	// A call that has a fallback does not go on retrying.
	var mark node.Degraded
	_, err := s.planner.Call(ctx, s.research.addr, "crawl", nil, node.Fallbacks(node.LastGood(0)), node.AcceptDegraded(&mark))
	if err := s.expect("one more", err, node.ErrBusy, node.RanNo); err != nil {
		return err
	}
	var info node.Info
	if _, err := s.planner.Call(ctx, s.research.addr, "check", nil, node.Report(&info)); err != nil {
		return err
	}
	s.say("another operation on the same node answers in %v", info.Took.Round(10*time.Microsecond))
	return nil
}

// flaky is an operation that can be broken and mended.
type flaky struct {
	broken     atomic.Bool
	executions atomic.Int64
}

func (f *flaky) handle(context.Context, *node.Request) ([]byte, error) {
	f.executions.Add(1)
	if f.broken.Load() {
		return nil, errors.New("the model is down")
	}
	return []byte("sunny"), nil
}

// cooldown is how long the breaker of its scene stays open.
const cooldown = time.Second

func breaker(ctx context.Context, s *stage) error {
	const failures = 5
	var f flaky
	s.research.Handle("rank", f.handle)
	rank := func() error {
		_, err := s.planner.Call(ctx, s.research.addr, "rank", nil, node.WithBreaker(node.Breaker{Cooldown: cooldown}))
		return err
	}
	f.broken.Store(true)
	var lastBegan time.Time
	for range failures {
		lastBegan = time.Now()
		if err := rank(); !errors.Is(err, node.ErrFailed) {
			return s.expect("a call to the broken operation", err, node.ErrFailed, node.RanYes)
		}
	}
	// If the process stalls for a whole cool-down, the next call is a probe, which opens the breaker again.
	var probes int64
	began, err := time.Now(), rank()
	for ; errors.Is(err, node.ErrFailed) && time.Since(lastBegan) >= cooldown; probes++ {
		lastBegan, began, err = began, time.Now(), rank()
	}
	if err := s.expect("after 5 failures in a row, the next call", err, node.ErrCircuitOpen, node.RanNo); err != nil {
		return err
	}
	f.broken.Store(false)
	if _, err := await(ctx, time.After(cooldown)); err != nil {
		return err
	}
	if err := rank(); err != nil {
		return err
	}
	s.say("research is mended; after the cool-down one probe succeeds, and closes the breaker")
	return s.verify(count{"executions", f.executions.Load(), failures + probes + 1})
}

func fallback(ctx context.Context, s *stage) error {
	var f flaky
	s.billing.Handle("forecast", f.handle)
	s.research.Handle("brief", func(ctx context.Context, _ *node.Request) ([]byte, error) {
		return s.research.Call(ctx, s.billing.addr, "forecast", nil, node.Fallbacks(node.LastGood(time.Hour)), node.AcceptDegraded(new(node.Degraded)))
	})
	var marked int64
	for _, billing := range []string{"works", "is broken, and research has its last good reply"} {
		var mark node.Degraded
		reply, err := s.planner.Call(ctx, s.research.addr, "brief", nil, node.AcceptDegraded(&mark))
		if err != nil {
			return err
		}
		if mark.Kind == node.DegradedCached {
			marked++
		}
		s.say("billing %s: the planner gets %q (%v)", billing, reply, mark)
		f.broken.Store(true)
	}
	return s.verify(count{"executions", f.executions.Load(), 2}, count{"marked replies", marked, 1})
}
