package demo

import (
	"context"
	"errors"
	"log/slog"
	"strings"
	"time"

	"github.com/wilco-p2p/wilco/node"
	"github.com/wilco-p2p/wilco/node/monitor"
)

func traceChain(ctx context.Context, s *stage) error {
	var monitors []*monitor.Monitor
	for _, a := range []*agent{s.planner, s.research, s.billing} {
		m, err := monitor.New(a.Node, monitor.Config{Logger: slog.New(slog.DiscardHandler)})
		if err != nil {
			return err
		}
		defer m.Close()
		monitors = append(monitors, m)
	}
	s.billing.Handle("account", func(context.Context, *node.Request) ([]byte, error) {
		time.Sleep(40 * time.Millisecond)
		return nil, nil
	})
	s.billing.Handle("rate", func(context.Context, *node.Request) ([]byte, error) {
		time.Sleep(90 * time.Millisecond)
		return nil, errors.New("the price list is missing")
	})
	s.research.Handle("estimate", func(ctx context.Context, _ *node.Request) ([]byte, error) {
		if _, err := s.research.Call(ctx, s.billing.addr, "account", nil); err != nil {
			return nil, err
		}
		return s.research.Call(ctx, s.billing.addr, "rate", nil)
	})

	var info node.Info
	_, err := s.planner.Call(ctx, s.research.addr, "estimate", nil, node.Report(&info))
	if err := s.expect("the planner's call", err, node.ErrFailed, node.RanYes); err != nil {
		return err
	}
	trace, err := monitors[0].Trace(ctx, info.ID)
	if err != nil {
		return err
	}
	s.say("the planner asks the agents themselves, as wilco trace does:")
	for line := range strings.Lines(trace.String()) {
		s.say("  %s", strings.TrimSuffix(line, "\n"))
	}
	var began int64
	for _, hop := range trace.Hops {
		if hop.Began && hop.To == s.billing.ID() {
			began++
		}
	}
	return s.verify(count{"hops", int64(len(trace.Hops)), 3}, count{"failures that began at billing", began, 1})
}
