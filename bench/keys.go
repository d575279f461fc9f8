package main

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"sync/atomic"
	"time"

	"github.com/wilco-p2p/wilco/node"
)

// keyedCaller gives each call a new key.
type keyedCaller struct {
	wilcoCaller
	made *atomic.Int64
}

func (c keyedCaller) echo(ctx context.Context, body []byte) ([]byte, error) {
	return c.Call(ctx, c.peer, "echo", body, node.Key(strconv.FormatInt(c.made.Add(1), 10)))
}

func (b *bench) serveKeyed(ctx context.Context) (*server, keyedCaller, error) {
	server, err := b.serveNew(ctx, wilcoDisk)
	if err != nil {
		return nil, keyedCaller{}, err
	}
	c, err := newWilcoCaller(ctx, server.setup, node.Config{Dir: server.CallerDir, CallOnly: true})
	return server, keyedCaller{c, new(atomic.Int64)}, err
}

// millionKeys compares a ledger of a million keyed records with empty ones, in turn.
func millionKeys(ctx context.Context, b *bench) error {
	const work = "a million keyed records on disk"
	full, c, err := b.serveKeyed(ctx)
	if err != nil {
		return err
	}
	defer full.kill()
	defer c.Close()
	for c.made.Load() < 1e6 && ctx.Err() == nil {
		if _, err := drive(ctx, 256, time.Second, echoing(c, 128)); err != nil {
			return err
		}
	}
	var empties, fulls []sample
	for range b.rounds {
		sleep(ctx, 2*time.Second) // the full ledger's compactions are not the empty one's cost
		empty, err := b.emptyRate(ctx)
		s, err2 := drive(ctx, 64, 2*b.cell, echoing(c, 128))
		if err := errors.Join(err, err2); err != nil {
			return err
		}
		empties, fulls = append(empties, empty), append(fulls, s)
	}
	use, err := full.usage()
	if err != nil {
		return err
	}
	fmt.Printf("keyed calls a second: %.0f empty, %.0f full\n", medianOf(empties).Rate, medianOf(fulls).Rate)
	b.note(work, "rate, of the empty ledger's", 100*medianOf(fulls).Rate/medianOf(empties).Rate, "%", atLeast(80))
	b.note(work, "peak memory", use.peak, " MiB", atMost(200))

	full.kill()
	began := time.Now()
	again, err := b.serve(ctx, full.setup, "")
	if err != nil {
		return err
	}
	defer again.stop()
	b.note(work, "restart after kill -9", time.Since(began).Seconds(), " s", atMost(1))
	if _, err := c.Call(ctx, again.Addr, "echo", nil, node.Key("1")); !errors.Is(err, node.ErrConflict) {
		return fmt.Errorf("after the restart the first key, with another body, gave: %w", err)
	}
	return nil
}

func (b *bench) emptyRate(ctx context.Context) (sample, error) {
	server, c, err := b.serveKeyed(ctx)
	if err != nil {
		return sample{}, err
	}
	defer server.stop()
	defer c.Close()
	return drive(ctx, 64, 2*b.cell, echoing(c, 128))
}
