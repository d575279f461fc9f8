package main

import (
	"context"
	"errors"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/wilco-p2p/wilco/node"
)

const slowCount = 10_000

// slowCalls measures what a call in flight costs each side in resident memory.
func slowCalls(ctx context.Context, b *bench) error {
	const work = "10,000 slow calls on one link"
	server, err := b.serveNew(ctx, wilco)
	if err != nil {
		return err
	}
	defer server.stop()
	caller, err := b.start(ctx, launch{role: "slow", args: server.setup}, new(string))
	if err != nil {
		return err
	}
	defer caller.stop()
	var before, during [2]usage
	var errs [4]error
	before[0], errs[0] = caller.usage()
	before[1], errs[1] = server.usage()
	var ping time.Duration
	if err := caller.hear(&ping); err != nil {
		return err
	}
	during[0], errs[2] = caller.usage()
	during[1], errs[3] = server.usage()
	var served float64
	if err := errors.Join(errors.Join(errs[:]...), caller.hear(&served)); err != nil {
		return err
	}
	b.note(work, "served", served, "", atLeast(slowCount))
	for i, side := range []string{"caller", "receiver"} {
		b.note(work, "memory a call, "+side, (during[i].peak-before[i].resident)*kib/slowCount, " KiB", atMost(16))
	}
	b.note(work, "ping p99", ping.Seconds()*1000, " ms", atMost(5))
	return nil
}

// holdSlowCalls says when it is linked, the p99 of pings made while all the
// calls run, and how many were served.
func holdSlowCalls(ctx context.Context, s setup, say func(any)) error {
	c, err := newWilcoCaller(ctx, s, node.Config{Dir: s.CallerDir, CallOnly: true})
	if err != nil {
		return err
	}
	defer c.Close()
	if _, err := c.echo(ctx, nil); err != nil {
		return err
	}
	say("linked")
	sleep(ctx, 200*time.Millisecond)
	var served atomic.Int64
	var group errgroup.Group
	for range slowCount {
		group.Go(func() error {
			reply, err := c.Call(ctx, c.peer, "sleep", []byte("8s"))
			if string(reply) == "8s" {
				served.Add(1)
			}
			return err
		})
	}
	sleep(ctx, 2*time.Second)
	var pings []time.Duration
	for range 300 {
		pong, err := c.Ping(ctx, c.peer)
		if err != nil {
			return err
		}
		pings = append(pings, pong.RTT)
		sleep(ctx, 10*time.Millisecond)
	}
	say(quantile(pings, 0.99))
	err = group.Wait()
	say(served.Load())
	return err
}
