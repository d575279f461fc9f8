package node_test

import (
	"context"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/wilco-p2p/wilco/node"
	"github.com/wilco-p2p/wilco/node/nodetest"
)

func poolOf(t *testing.T, n *node.Node, name string) node.PoolStatus {
	t.Helper()
	for _, p := range n.Status().Pools {
		if p.Name == name {
			return p
		}
	}
	t.Errorf("status has no pool %q", name)
	return node.PoolStatus{}
}

func withPool(t *testing.T, pool node.Pool, h node.Handler, test func(*testing.T, *pair)) {
	t.Helper()
	withPairConfig(t, node.Config{Allow: []string{"c"}, Pools: map[string]node.Pool{"p": pool}}, h, test, node.InPool("p"))
}

// occupy keeps n calls hanging for a minute.
func (p *pair) occupy(t *testing.T, n int) {
	ctx := timeout(t, time.Minute)
	meanwhile(t, 0, func() { together(n, func(int) { _, _ = p.call(ctx, "hang") }) })
	time.Sleep(time.Second)
}

func TestAFullPoolIsBusyAndOtherOperationsAreNot(t *testing.T) {
	withPool(t, node.Pool{Concurrency: 2, Queue: 1}, obey, func(t *testing.T, p *pair) {
		p.occupy(t, 3)
		if got := poolOf(t, p.b.Node(), "p"); got.Running != 2 || got.Queued != 1 {
			t.Errorf("status shows %+v", got)
		}
		if e := p.mustFail(t.Context(), t, "ok", node.ErrBusy, node.RanNo); e.RetryAfter <= 0 {
			t.Errorf("no retry-after in %v", e)
		}
		p.wantServing(t)
	})
}

func TestAPoolsTimeoutEndsItsWork(t *testing.T) {
	withPool(t, node.Pool{Timeout: 3 * time.Second}, obey, func(t *testing.T, p *pair) {
		began := time.Now()
		p.mustFail(timeout(t, time.Hour), t, "hang", node.ErrDeadline, node.RanYes)
		if took := time.Since(began).Round(time.Second); took != 3*time.Second {
			t.Errorf("it took %v", took)
		}
	})
}

func TestAHandlerThatIgnoresItsCancelKeepsItsSlotAndShows(t *testing.T) {
	deaf := func(_ context.Context, req *node.Request) ([]byte, error) {
		time.Sleep(time.Minute)
		return req.Body, nil
	}
	withPool(t, node.Pool{Concurrency: 1, Queue: -1}, deaf, func(t *testing.T, p *pair) {
		e := p.mustFail(cancelAfter(t, time.Second), t, "x", node.ErrCancelled, node.RanYes)
		if got := poolOf(t, p.b.Node(), "p"); got.Running != 1 || len(got.Overdue) != 1 || got.Overdue[0].ID != e.ID {
			t.Errorf("status shows %+v", got)
		}
		p.mustFail(timeout(t, 50*time.Second), t, "x", node.ErrBusy, node.RanNo) // Ten attempts take under 40 s.
		p.wantStarts(t, 1)
		time.Sleep(time.Minute)
		if got := poolOf(t, p.b.Node(), "p"); got.Running != 0 || len(got.Overdue) != 0 {
			t.Errorf("afterwards, status shows %+v", got)
		}
	})
}

func TestAFloodDoesNotStarveAnotherCaller(t *testing.T) {
	withPool(t, node.Pool{Concurrency: 1, Queue: 20}, slowEcho(time.Second), func(t *testing.T, p *pair) {
		p.occupy(t, 40)
		var info node.Info
		_, err := p.Start("c", node.Config{}, nil).Node().Call(t.Context(), "b", "op", nil, node.Report(&info))
		if err != nil || info.Attempts != 1 || info.Queued > 2*time.Second {
			t.Errorf("%v, %+v", err, info)
		}
	})
}

func TestATiersPoolIsChosenByCaller(t *testing.T) {
	cfg := node.Config{Allow: []string{"c"}, Pools: map[string]node.Pool{
		"batch":  {Concurrency: 1, Callers: []string{"a"}},
		"urgent": {Callers: []string{"a"}, Ops: []string{"echo"}},
	}}
	withPairConfig(t, cfg, obey, func(t *testing.T, p *pair) {
		p.occupy(t, 3)
		if got := poolOf(t, p.b.Node(), "batch"); got.Running != 1 || got.Queued != 2 {
			t.Errorf("status shows %+v", got)
		}
		p.wantServing(t)
		if _, err := p.Start("c", node.Config{}, nil).Node().Call(timeout(t, time.Second), "b", "op", nil); err != nil {
			t.Error(err)
		}
	})
}

func TestAnOutboundPoolRefusesWithoutSending(t *testing.T) {
	nodetest.Run(t, []string{"a", "b"}, func(t *testing.T, net *nodetest.Network) {
		p := &pair{Network: net}
		p.a = net.Start("a", node.Config{
			Pools:  map[string]node.Pool{"out": {Concurrency: 2, Queue: 1, QueueTimeout: 5 * time.Second}},
			Routes: []node.Route{{Peer: "b", Op: "op", Options: []node.CallOption{node.Through("out")}}},
		}, nil)
		p.b = net.Start("b", node.Config{Allow: []string{"a"}}, func(n *node.Node) { n.Handle("op", obey); n.Handle("echo", echo) })
		p.occupy(t, 3)
		for range 10 {
			if e := p.mustFail(t.Context(), t, "ok", node.ErrBusy, node.RanNo); e.Attempts != 0 || e.RetryAfter <= 0 {
				t.Errorf("%+v", e)
			}
		}
		p.wantServing(t)
		time.Sleep(5 * time.Second)
		p.mustFail(timeout(t, time.Second), t, "ok", node.ErrDeadline, node.RanNo)
		time.Sleep(time.Minute)
		p.mustCall(t, "ok")
	})
}

func TestALoopEndsAtOnce(t *testing.T) {
	one := map[string]node.Pool{"p": {Concurrency: 1}}
	for name, tc := range map[string]struct {
		serve []node.OpOption
		call  []node.CallOption
		want  node.Code
	}{
		"at the hop limit":               {want: node.ErrHopLimit},
		"on an ancestor's inbound slot":  {serve: []node.OpOption{node.InPool("p")}, want: node.ErrDeadlock},
		"on an ancestor's outbound slot": {call: []node.CallOption{node.Through("p")}, want: node.ErrDeadlock},
	} {
		t.Run(name, func(t *testing.T) {
			nodetest.Run(t, []string{"a", "b"}, func(t *testing.T, net *nodetest.Network) {
				for self, other := range map[string]string{"a": "b", "b": "a"} {
					net.Start(self, node.Config{Allow: []string{other}, Pools: one}, func(n *node.Node) {
						n.Handle("op", func(ctx context.Context, _ *node.Request) ([]byte, error) {
							return n.Call(ctx, other, "op", nil, tc.call...)
						}, tc.serve...)
					})
				}
				began := time.Now()
				_, err := net.Host("a").Node().Call(t.Context(), "b", "op", nil, tc.call...)
				if e := wantError(t, err, node.ErrFailed, node.RanYes); e.Origin == nil || e.Origin.Code != tc.want || time.Since(began) > time.Second {
					t.Errorf("%v after %v", err, time.Since(began))
				}
			})
		})
	}
}

func TestAStepGetsItsShareOfWhatItsParentHasLeft(t *testing.T) {
	nodetest.Run(t, []string{"a", "b"}, func(t *testing.T, net *nodetest.Network) {
		a := net.Start("a", node.Config{Allow: []string{"b"}}, func(n *node.Node) {
			n.Handle("left", func(ctx context.Context, _ *node.Request) ([]byte, error) {
				deadline, _ := ctx.Deadline()
				return []byte(time.Until(deadline).Round(time.Second).String() + " "), nil
			})
		})
		net.Start("b", node.Config{Allow: []string{"a"}}, func(n *node.Node) {
			n.Handle("op", func(ctx context.Context, _ *node.Request) ([]byte, error) {
				first, _ := n.Call(ctx, "a", "left", nil, node.Share(0.25))
				time.Sleep(50 * time.Second)
				second, _ := n.Call(ctx, "a", "left", nil)
				third, err := n.Call(ctx, "a", "left", nil, node.Timeout(3*time.Second))
				return []byte(string(first) + string(second) + string(third)), err
			})
		})
		if reply, err := a.Node().Call(timeout(t, 100*time.Second), "b", "op", nil); string(reply) != "20s 40s 3s " {
			t.Errorf("%q, %v", reply, err)
		}
	})
}

// The queue is the default, and far longer than the callers' deadline allows.
func TestTenTimesAPoolsCapacityKeepsItsThroughput(t *testing.T) {
	const slots, work, seconds = 2, 200 * time.Millisecond, 20
	const capacity = slots * int(time.Second/work)
	withPool(t, node.Pool{Concurrency: slots}, slowEcho(work), func(t *testing.T, p *pair) {
		var served atomic.Int64
		var wg sync.WaitGroup
		for range 10 * capacity * seconds {
			wg.Go(func() {
				if _, err := p.call(timeout(t, 2*time.Second), "x"); err == nil {
					served.Add(1)
				}
			})
			time.Sleep(time.Second / time.Duration(10*capacity))
		}
		if got := served.Load(); got < int64(capacity*seconds*9/10) {
			t.Errorf("%d useful replies, of a possible %d", got, capacity*seconds)
		}
		wg.Wait()
	})
}

func TestAMistakeInThePoliciesIsNamed(t *testing.T) {
	const id = "12D3KooWD3eckifWpRn9wQpMG9R9hX3sD158z7EqHWmweQAJU5SA"
	route := func(o node.CallOption) node.Config {
		return node.Config{Routes: []node.Route{{Options: []node.CallOption{o}}}}
	}
	for want, cfg := range map[string]node.Config{
		`no pool "x"`:        route(node.Through("x")),
		"a share is":         route(node.Share(2)),
		"belong to one call": route(node.Key("k")),
		"ratio":              {Breaker: node.Breaker{Ratio: 30}},
		"retry budget":       {RetryBudget: node.RetryBudget{Burst: -1}},
		"0 members":          {Groups: map[string]node.Group{"g": {}}},
		"a member twice":     {Groups: map[string]node.Group{"g": {Members: []string{id, id}}}},
		"no Callers":         {Pools: map[string]node.Pool{"p": {Ops: []string{"op"}}}},
		`in pool "p" too`:    {Pools: map[string]node.Pool{"p": {Callers: []string{id}}, "q": {Callers: []string{id}}}},
	} {
		if _, err := node.New(cfg); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}
