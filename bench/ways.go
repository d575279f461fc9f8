package main

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/wilco-p2p/wilco/node"
)

// ways times the other ways in, each at a usual size and at ten times that.
func ways(ctx context.Context, b *bench) error {
	short, err1 := b.newHome(ctx)
	local, err2 := b.newHome(ctx)
	shell, err3 := b.newHome(ctx)
	s, err4 := b.newSetup(wilco)
	if err := errors.Join(err1, err2, err3, err4); err != nil {
		return err
	}
	s.Callers = append(s.Callers, short.id, local.id)
	server, err := b.serve(ctx, s, "")
	if err != nil {
		return err
	}
	defer server.stop()
	if err := local.serve(ctx); err != nil {
		return err
	}
	defer local.stop()
	if err := shell.serve(ctx, "--exec", "echo=cat", "--allow", s.Callers[0]); err != nil {
		return err
	}
	defer shell.stop()
	direct, err := newWilcoCaller(ctx, server.setup, node.Config{Dir: s.CallerDir, CallOnly: true})
	if err != nil {
		return err
	}
	defer direct.Close()

	api := local.api("/v1/call/" + server.Addr + "/echo")
	for _, way := range []struct {
		name string
		caller
	}{
		{"Go", direct},
		{"local API", api},
		{"wilco call, through serve", cliCaller{local, server.Addr}},
		{"wilco call, by itself", cliCaller{short, server.Addr}},
		{"Go to --exec cat, on disk", wilcoCaller{direct.Node, shell.addr}},
	} {
		for _, size := range []int{kib, 10 * kib, mib, 10 * mib} {
			s, err := drive(ctx, 1, b.cell, echoing(way.caller, size))
			if err != nil {
				return fmt.Errorf("%s: %w", way.name, err)
			}
			b.note(way.name, fmt.Sprintf("p50 at %d KiB", size/kib), s.P50.Seconds()*1000, " ms", target{})
		}
	}
	busy, err := drive(ctx, 64, b.cell, echoing(api, 128))
	b.note("local API", "128 B, 64 callers", busy.Rate, " a second", target{})
	return errors.Join(err, b.drainOutbox(ctx, 10_000), b.drainOutbox(ctx, 100_000))
}

// drainOutbox queues sends on a node that has not started, and then starts it.
func (b *bench) drainOutbox(ctx context.Context, count int) error {
	server, err := b.serveNew(ctx, wilcoDisk)
	if err != nil {
		return err
	}
	defer server.stop()
	n, err := node.New(node.Config{Dir: server.CallerDir})
	if err != nil {
		return err
	}
	defer n.Close()
	work, body, began := fmt.Sprintf("outbox, %d sends", count), pattern(128), time.Now()
	var senders errgroup.Group
	senders.SetLimit(64)
	for range count {
		senders.Go(func() error {
			_, err := n.Send(ctx, server.Addr, "echo", body)
			return err
		})
	}
	if err := senders.Wait(); err != nil {
		return err
	}
	b.note(work, "queued", float64(count)/time.Since(began).Seconds(), " a second", target{})

	drained, finish := context.WithCancelCause(ctx)
	defer finish(nil)
	var delivered atomic.Int64
	n.Observe(func(e node.Event) {
		switch {
		case e.Kind != node.EventCalled:
		case e.Err != nil:
			finish(e.Err)
		case delivered.Add(1) == int64(count):
			finish(nil)
		}
	})
	began = time.Now()
	if err := n.Start(ctx); err != nil {
		return err
	}
	if <-drained.Done(); delivered.Load() < int64(count) {
		return context.Cause(drained)
	}
	b.note(work, "delivered", float64(count)/time.Since(began).Seconds(), " a second", target{})
	return nil
}
