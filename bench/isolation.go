package main

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"sync"
	"time"

	"github.com/wilco-p2p/wilco/node"
)

const (
	pipelineRate     = 200 // calls a second, and as many critical ones
	pipelineDeadline = time.Second
)

// isolation runs orchestrator → research → writer beside a critical operation
// on the same nodes, stalls research, and then overloads the writer.
func isolation(ctx context.Context, b *bench) error {
	for _, on := range []bool{true, false} {
		if err := b.isolate(ctx, on); err != nil {
			return err
		}
	}
	return nil
}

// chain is the three agents, and their user.
type chain struct {
	*bench
	user   *node.Node
	addrs  map[string]string
	agents []*child
	on     bool
}

func (b *bench) isolate(ctx context.Context, on bool) error {
	c := &chain{bench: b, addrs: map[string]string{}, on: on}
	var err error
	c.user, err = node.New(withPolicies(node.Config{}, on))
	if err != nil {
		return err
	}
	defer c.user.Close()
	dir, err := b.tempDir()
	if err != nil {
		return err
	}
	orchestrator, err := node.Identify(dir)
	if err != nil {
		return err
	}
	for _, name := range []string{"research", "writer", "orchestrator"} {
		a := agent{Policies: on, Peers: maps.Clone(c.addrs), Callers: []string{c.user.ID(), orchestrator}}
		if name == "orchestrator" {
			a.Dir = dir
		}
		var addr string
		process, err := b.start(ctx, launch{role: "agent", args: a, label: name}, &addr)
		if err != nil {
			return err
		}
		defer process.stop()
		c.addrs[name], c.agents = addr, append(c.agents, process)
	}
	if err := c.user.Start(ctx); err != nil {
		return err
	}
	if err := c.stall(ctx); err != nil {
		return err
	}
	c.overload(ctx)
	return nil
}

// figure holds only the run with the policies on to a target.
func (c *chain) figure(work, what string, value float64, unit string, t target) {
	if c.on {
		c.note(work+", policies on", what, value, unit, t)
	} else {
		c.note(work+", policies off", what, value, unit, target{})
	}
}

func (c *chain) stall(ctx context.Context) error {
	const work = "research stalls"
	both := func(d time.Duration) (pipeline, critical outcomes) {
		var wg sync.WaitGroup
		wg.Go(func() { pipeline = c.offer(ctx, "orchestrator", "report", pipelineRate, d) })
		wg.Go(func() { critical = c.offer(ctx, "orchestrator", "critical", pipelineRate, d) })
		wg.Wait()
		return pipeline, critical
	}
	both(2 * c.cell) // warms up
	_, quiet := both(4 * c.cell)
	before, errBefore := c.resident()
	if _, err := c.user.Call(ctx, c.addrs["research"], "stall", nil); err != nil {
		return err
	}
	pipeline, critical := both(8 * c.cell)
	after, errAfter := c.resident()
	c.figure(work, "critical calls served", critical.percent(critical.real), "%", atLeast(100))
	c.figure(work, "critical p99 before", quiet.p99()*1000, " ms", target{})
	c.figure(work, "critical p99 over that", critical.p99()/quiet.p99(), times, atMost(2))
	c.figure(work, "pipeline answered degraded, in time", pipeline.percent(pipeline.degraded), "%", atLeast(100))
	c.figure(work, "the agents' memory over that before", after/before, times, atMost(1.1))
	return errors.Join(errBefore, errAfter)
}

func (c *chain) resident() (total float64, err error) {
	for _, a := range c.agents {
		u, err := a.usage()
		if err != nil {
			return 0, err
		}
		total += u.resident
	}
	return total, nil
}

func (c *chain) overload(ctx context.Context) {
	const capacity = renderers * int(time.Second/renderTime)
	var peak, useful float64
	for _, load := range []int{1, 2, 10} {
		o := c.offer(ctx, "writer", "render", load*capacity, 4*c.cell)
		useful = float64(o.real) / o.elapsed.Seconds()
		peak = max(peak, useful)
		c.figure(fmt.Sprintf("%dx a pool's capacity", load), "useful replies", useful, "/s", target{})
	}
	c.figure("10x a pool's capacity", "useful throughput, of the peak", 100*useful/peak, "%", atLeast(90))
}

// outcomes are those of calls made at a fixed rate. Only a reply within its deadline counts.
type outcomes struct {
	real, degraded int
	took           []time.Duration // of every call
	elapsed        time.Duration   // until the last had ended
}

func (o outcomes) percent(n int) float64 { return 100 * float64(n) / float64(len(o.took)) }
func (o outcomes) p99() float64          { return quantile(o.took, 0.99).Seconds() }

// offer makes calls on schedule, whether or not earlier ones have ended.
func (c *chain) offer(ctx context.Context, agent, op string, rate int, d time.Duration) (o outcomes) {
	var mu sync.Mutex
	var wg sync.WaitGroup
	began := time.Now()
	for i := 0; i < int(float64(rate)*d.Seconds()) && ctx.Err() == nil; i++ {
		time.Sleep(time.Until(began.Add(time.Duration(i) * time.Second / time.Duration(rate))))
		wg.Go(func() {
			var mark node.Degraded
			sent := time.Now()
			_, err := c.user.Call(ctx, c.addrs[agent], op, fmt.Append(nil, i), node.Timeout(pipelineDeadline), node.AcceptDegraded(&mark))
			took := time.Since(sent)
			mu.Lock()
			defer mu.Unlock()
			o.took = append(o.took, took)
			switch {
			case err != nil || took > pipelineDeadline:
			case mark.Kind != "":
				o.degraded++
			default:
				o.real++
			}
		})
	}
	wg.Wait()
	o.elapsed = time.Since(began)
	return o
}
