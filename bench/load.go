package main

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"
)

// load is closed-loop work for a system.
type load struct {
	Setup         setup
	Size, Callers int
	// Chunks makes each call a stream of that many chunks of Size.
	Chunks int
	// Bulk is the size of the calls that one more caller makes, unmeasured.
	Bulk     int
	Duration time.Duration
}

// sample is what one run of a load measured.
type sample struct {
	// Rate is calls, or chunks, a second.
	Rate     float64
	P50, P99 time.Duration
}

// callTimeout is the deadline that every call carries.
const callTimeout = 2 * time.Minute

func pattern(size int) []byte {
	b := make([]byte, size)
	_, _ = rand.NewChaCha8([32]byte{}).Read(b)
	return b
}

func generateLoad(ctx context.Context, l load, say func(any)) error {
	c, err := systems()[l.Setup.System].dial(ctx, l.Setup)
	if err != nil {
		return err
	}
	if closer, ok := c.(interface{ Close() error }); ok {
		defer closer.Close()
	}
	if l.Bulk > 0 {
		go func() { _, _ = drive(ctx, 1, 2*l.Duration, echoing(c, l.Bulk)) }()
	}
	work := echoing(c, l.Size)
	if l.Chunks > 0 {
		work = streaming(c.(streamer), l.Chunks, l.Size)
	}
	if _, err := drive(ctx, l.Callers, l.Duration/5, work); err != nil { // warms up
		return err
	}
	s, err := drive(ctx, l.Callers, l.Duration, work)
	if err == nil {
		s.Rate *= float64(max(l.Chunks, 1))
		say(s)
	}
	return err
}

// work makes one caller's function, which makes one call and checks its reply.
type work func() func(context.Context) error

func echoing(c caller, size int) work {
	return func() func(context.Context) error {
		body := pattern(size)
		return func(ctx context.Context) error {
			binary.BigEndian.PutUint64(body, rand.Uint64())
			reply, err := c.echo(ctx, body)
			if err == nil && !bytes.Equal(reply, body) {
				return errors.New("a reply differs from its request")
			}
			return err
		}
	}
}

func streaming(s streamer, count, size int) work {
	want := pattern(size)
	one := func(ctx context.Context) error {
		got, right := 0, 0
		err := s.stream(ctx, count, size, func(chunk []byte) {
			if len(chunk) == size && binary.BigEndian.Uint64(chunk) == uint64(got) && bytes.Equal(chunk[8:], want[8:]) {
				right++
			}
			got++
		})
		if err == nil && (got != count || right != count) {
			return fmt.Errorf("a stream of %d chunks had %d, of which %d were right", count, got, right)
		}
		return err
	}
	return func() func(context.Context) error { return one }
}

// drive keeps callers busy for d.
func drive(ctx context.Context, callers int, d time.Duration, w work) (sample, error) {
	took := make([][]time.Duration, callers)
	began := time.Now()
	var group errgroup.Group
	for i := range callers {
		group.Go(func() error {
			call := w()
			var own []time.Duration
			for last := time.Since(began); last < d && ctx.Err() == nil; {
				ctx, cancel := context.WithTimeout(context.Background(), callTimeout)
				err := call(ctx)
				cancel()
				if err != nil {
					return err
				}
				now := time.Since(began)
				own, last = append(own, now-last), now
			}
			took[i] = own
			return nil
		})
	}
	err := group.Wait()
	elapsed := time.Since(began)
	all := slices.Concat(took...)
	return sample{float64(len(all)) / elapsed.Seconds(), quantile(all, 0.5), quantile(all, 0.99)}, err
}

// medianOf takes each figure's median by itself.
func medianOf(samples []sample) sample {
	var rates []float64
	var p50s, p99s []time.Duration
	for _, s := range samples {
		rates, p50s, p99s = append(rates, s.Rate), append(p50s, s.P50), append(p99s, s.P99)
	}
	return sample{quantile(rates, 0.5), quantile(p50s, 0.5), quantile(p99s, 0.5)}
}

// put runs a load from a new process, in netns unless that is empty.
func (b *bench) put(ctx context.Context, l load, netns string) (sample, error) {
	var s sample
	c, err := b.start(ctx, launch{role: "load", args: l, label: l.Setup.System, netns: netns}, &s)
	if err == nil {
		c.stop()
	}
	return s, err
}
