//go:build all

package monitor_test

import (
	"context"
	"flag"
	"log/slog"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/wilco-p2p/wilco/node"
	"github.com/wilco-p2p/wilco/node/monitor"
)

var screenshot = flag.String("screenshot", "", "write a picture of the dashboard to this file")

// cast is real nodes on loopback. Each lets all the others call and inspect it.
type cast struct {
	t     *testing.T
	dirs  map[string]string
	peers map[string]string
}

func newCast(t *testing.T, names ...string) *cast {
	c := &cast{t, map[string]string{}, map[string]string{}}
	for _, name := range names {
		c.dirs[name] = t.TempDir()
		id, err := node.Identify(c.dirs[name])
		must(t, err)
		c.peers[name] = id
	}
	return c
}

// start runs a node, which can call those that started before it. It returns its dashboard's URL.
func (c *cast) start(name string, cfg node.Config, setup func(*node.Node)) (*node.Node, string) {
	cfg.Dir, cfg.Listen, cfg.Peers, cfg.Logger = c.dirs[name], []string{"127.0.0.1:0"}, c.peers, slog.New(slog.DiscardHandler)
	cfg.Grants = map[string][]string{}
	for peer := range c.peers {
		cfg.Grants[peer] = []string{node.AllOps, node.OpInspect}
	}
	n, err := node.New(cfg)
	must(c.t, err)
	m := watched(c.t, n, monitor.Config{Dashboard: "127.0.0.1:0"})
	c.t.Cleanup(func() { must(c.t, n.Close()) })
	setup(n)
	must(c.t, n.Start(c.t.Context()))
	c.peers[name] = n.Addrs()[0]
	return n, m.DashboardURL()
}

// taking is a handler that works for about d, and then does next.
func taking(d time.Duration, next node.Handler) node.Handler {
	return func(ctx context.Context, req *node.Request) ([]byte, error) {
		if err := sleep(ctx, d*3/4+rand.N(d/2)); err != nil || next == nil {
			return nil, err
		}
		return next(ctx, req)
	}
}

// repeat begins a call each period, until the test ends.
func repeat(t *testing.T, period time.Duration, call func(context.Context)) {
	var calls sync.WaitGroup
	t.Cleanup(calls.Wait)
	calls.Go(func() {
		for range browserTimeout / period {
			if sleep(t.Context(), period) == nil {
				calls.Go(func() { call(t.Context()) })
			}
		}
	})
}

func TestABrowserShowsAChainAndWhereItFails(t *testing.T) {
	c := newCast(t, "orchestrator", "research", "writer")
	var stalled atomic.Bool
	c.start("writer", node.Config{Pools: map[string]node.Pool{"model": {Concurrency: 4, Queue: 16}, "quick": {Concurrency: 8, Queue: 32}}}, func(n *node.Node) {
		n.Handle("draft", taking(120*time.Millisecond, func(context.Context, *node.Request) ([]byte, error) {
			if stalled.Load() {
				<-t.Context().Done() // and not its own
			}
			return nil, nil
		}), node.InPool("model"))
		n.Handle("outline", taking(150*time.Millisecond, nil), node.InPool("quick"))
	})
	pools := map[string]node.Pool{"reports": {Concurrency: 32, Queue: 32}, "critical": {Concurrency: 8, Queue: 64}}
	c.start("research", node.Config{Pools: pools, Breaker: node.Breaker{Failures: 4, Calls: 30}}, func(n *node.Node) {
		n.Handle("lookup", taking(8*time.Millisecond, nil), node.InPool("critical"))
		n.Handle("report", taking(90*time.Millisecond, func(ctx context.Context, req *node.Request) ([]byte, error) {
			if _, err := n.Call(ctx, "writer", "outline", req.Body); err != nil {
				return nil, err
			}
			return n.Call(ctx, "writer", "draft", req.Body)
		}), node.InPool("reports"))
	})
	n, url := c.start("orchestrator", node.Config{Breaker: node.Breaker{Off: true}}, func(*node.Node) {})

	b := openBrowser(t, url)
	b.await("#verdict", "No calls in the last minute")
	repeat(t, 50*time.Millisecond, func(ctx context.Context) { _, _ = n.Call(ctx, "research", "lookup", nil) })
	repeat(t, 100*time.Millisecond, func(ctx context.Context) {
		_, _ = n.Call(ctx, "research", "report", nil, node.Timeout(2*time.Second),
			node.Fallbacks(node.LastGood(0), node.Static(nil)), node.AcceptDegraded(new(node.Degraded)))
	})
	b.await(".edge", "draft")
	b.await(".node.seen strong", "orchestrator|research|writer")
	b.await(".request", "report")
	if *screenshot != "" {
		time.Sleep(5 * time.Second)
	}

	stalled.Store(true)
	b.await("#verdict.bad", "research → writer")
	b.await(".edge.blamed", "Failure began heredraft")
	b.await(".edge.troubled", "degraded")
	b.await(".edge.well", "lookup")
	b.await(".node.blamed", "4 overduerunning4 / 4")
	b.await(".hop", "reportorchestrator → research")
	b.await(".hop.began", "draftresearch → writer")
	b.until("document.querySelectorAll('#graph .arrow').length === 4")
	if *screenshot != "" {
		b.screenshot(*screenshot)
	}
	b.await(".edge.blamed", "breaker open")

	b.eval("document.querySelector('.request:has(.chip.good)').click()")
	b.await(".hop .chip.good", "ok")
	b.await(".request.chosen", "ok")
	b.checkClean(url)
}

func TestABrowserShowsLoopsAndPeersTextAsText(t *testing.T) {
	const markup = "<img src=x onerror=alert(1)><b>"
	c := newCast(t, markup, "b", "c")
	serve := func(n *node.Node) { n.Handle("work", work(n), node.InPool(markup)) }
	cfg := node.Config{Pools: map[string]node.Pool{markup: {}}}
	c.start("c", cfg, serve)
	c.start("b", cfg, serve)
	n, url := c.start(markup, cfg, serve)
	var info node.Info
	_, _ = n.Call(t.Context(), "c", "work", nil)
	_, _ = n.Call(t.Context(), "b", "work", []byte("c "+n.ID()+" fail "+markup), node.Report(&info))

	b := openBrowser(t, url)
	b.await(".node strong", markup)
	b.await(".pool-name", markup)
	b.await(".cause span", markup)
	b.await("#verdict", "c → "+markup)
	equal(t, b.eval("document.querySelectorAll('main img, #verdict img, .cause b').length"), "0")
	b.until("document.querySelectorAll('#graph .arrow').length === 4")

	b.eval("(find = document.forms[0], find.trace.value = ' 17 ', find.requestSubmit())")
	b.await("#waterfall", "32 hexadecimal digits")
	b.eval("(find.trace.value = ' %X ', find.requestSubmit())", info.ID[:])
	b.await(".hop.began", markup)
	b.checkClean(url)
	if *screenshot != "" {
		b.screenshot(*screenshot)
	}
}
