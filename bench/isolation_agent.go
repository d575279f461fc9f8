package main

import (
	"context"
	"sync/atomic"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/wilco-p2p/wilco/dedup"
	"github.com/wilco-p2p/wilco/node"
)

// An agent has a fixed number of workers, as a real one has threads, connections
// or model slots, and a few renderers. Its pools are sized to fit within them.
const (
	agentWorkers = 64
	renderers    = 8
	renderTime   = 40 * time.Millisecond
	stepTime     = 5 * time.Millisecond
)

// agent is any of the three in the isolation scenario. Each serves every operation.
type agent struct {
	Policies bool
	Dir      string
	Peers    map[string]string
	Callers  []string
}

// withPolicies leaves, if they are off, pools that never fill and nothing else.
func withPolicies(cfg node.Config, on bool) node.Config {
	if !on {
		cfg.Breaker.Off, cfg.RetryBudget.Off = true, true
		cfg.Pools = map[string]node.Pool{"pipeline": {}, "render": {}}
		return cfg
	}
	cfg.Pools = map[string]node.Pool{
		"pipeline": {Concurrency: agentWorkers * 3 / 4},
		"render":   {Concurrency: renderers},
		"research": {Concurrency: 16, Queue: 8},
	}
	cfg.Routes = []node.Route{{Peer: "research", Op: "search", Options: []node.CallOption{
		node.Through("research"), node.Share(0.5), node.Fallbacks(node.Static([]byte("no sources"))),
	}}}
	return cfg
}

// using makes h wait for one of a limited resource.
func using(resource *semaphore.Weighted, h node.Handler) node.Handler {
	return func(ctx context.Context, req *node.Request) ([]byte, error) {
		if err := resource.Acquire(ctx, 1); err != nil {
			return nil, err
		}
		defer resource.Release(1)
		return h(ctx, req)
	}
}

func taking(d time.Duration) node.Handler {
	return func(ctx context.Context, req *node.Request) ([]byte, error) {
		sleep(ctx, d)
		return req.Body, ctx.Err()
	}
}

func beAgent(ctx context.Context, a agent, say func(any)) error {
	n, err := node.New(withPolicies(node.Config{
		Dir: a.Dir, Ledger: dedup.NewMemory(dedup.Options{}), Listen: []string{"127.0.0.1:0"}, Peers: a.Peers, Allow: a.Callers,
	}, a.Policies))
	if err != nil {
		return err
	}
	defer n.Close()
	workers, pipeline := semaphore.NewWeighted(agentWorkers), node.InPool("pipeline")
	var stalled atomic.Bool
	n.Handle("report", using(workers, func(ctx context.Context, req *node.Request) ([]byte, error) {
		notes, err := n.Call(ctx, "research", "search", req.Body, node.AcceptDegraded(new(node.Degraded)))
		if err != nil {
			return nil, err
		}
		return n.Call(ctx, "writer", "write", notes)
	}), pipeline)
	n.Handle("search", using(workers, func(ctx context.Context, req *node.Request) ([]byte, error) {
		if stalled.Load() {
			<-ctx.Done()
		}
		return taking(stepTime)(ctx, req)
	}), pipeline)
	n.Handle("write", using(workers, taking(stepTime)), pipeline)
	n.Handle("critical", using(workers, func(ctx context.Context, req *node.Request) ([]byte, error) {
		return n.Call(ctx, "research", "lookup", req.Body)
	}))
	n.Handle("lookup", using(workers, taking(time.Millisecond)))
	n.Handle("render", using(semaphore.NewWeighted(renderers), taking(renderTime)), node.InPool("render"))
	n.Handle("stall", func(context.Context, *node.Request) ([]byte, error) { stalled.Store(true); return nil, nil })
	if err := n.Start(ctx); err != nil {
		return err
	}
	say(n.Addrs()[0])
	<-ctx.Done()
	return nil
}
