package main

import (
	"bytes"
	"context"
	"crypto/rand"
	"errors"
	mathrand "math/rand/v2"
	"slices"
	"sync"
	"time"

	"github.com/spf13/cobra"
	"golang.org/x/sync/errgroup"

	"github.com/wilco-p2p/wilco/node"
	"github.com/wilco-p2p/wilco/protocol"
)

const (
	benchPatience   = time.Minute // for one call
	maxBenchCallers = 10_000
	// maxBenchSamples bounds the latencies that are kept. Beyond it they are a fair sample.
	maxBenchSamples = 1 << 20
)

func echo(_ context.Context, req *node.Request) ([]byte, error) { return req.Body, nil }

// bencher is one run of wilco bench.
type bencher struct {
	*app
	peer, op      string
	size, callers uint
	length        time.Duration
	asJSON        bool

	mu      sync.Mutex
	calls   int
	samples []time.Duration
}

type benchResult struct {
	Link    string  `json:"link"`
	Relayed bool    `json:"relayed"`
	Size    uint    `json:"size"`
	Callers uint    `json:"callers"`
	Calls   int     `json:"calls"`
	Seconds float64 `json:"seconds"`
	Rate    float64 `json:"calls_per_second"`
	P50     float64 `json:"p50_ms"`
	P90     float64 `json:"p90_ms"`
	P99     float64 `json:"p99_ms"`
	Max     float64 `json:"max_ms"`
}

func (a *app) benchCommand() *cobra.Command {
	b := &bencher{app: a, op: node.OpEcho, length: 5 * time.Second}
	cmd := &cobra.Command{
		Use:   "bench PEER [OP]",
		Short: "Measure calls a second, and their latency, on the link to a peer",
		Long: `Measure calls a second, and their latency, on the link to a peer.

With no OP it calls the echo that wilco serve offers to peers that may call all
its operations, and checks each reply. OP is really run, with random bytes.`,
		Example:           "  wilco bench research\n  wilco bench research --size 1048576 --callers 4 --for 10s",
		Args:              arguments,
		ValidArgsFunction: a.completePeer,
		RunE: func(cmd *cobra.Command, args []string) error {
			b.peer = args[0]
			if len(args) > 1 {
				b.op = args[1]
			}
			return b.run(cmd.Context())
		},
	}
	flags := cmd.Flags()
	flags.UintVar(&b.size, "size", 128, "the length of each body, in `BYTES`")
	flags.UintVar(&b.callers, "callers", 64, "keep `N` calls in flight")
	flags.Var(duration{&b.length}, "for", "how long to go on")
	flags.BoolVar(&b.asJSON, "json", false, "print JSON")
	return cmd
}

// run uses a node of its own, so that the local API is no part of the figures.
func (b *bencher) run(ctx context.Context) error {
	if b.callers < 1 || b.callers > maxBenchCallers || b.size > protocol.DefaultMaxBody || b.size*b.callers > protocol.DefaultPeerBytes {
		return usagef("--callers is from 1 to %d, --size is at most %d, and the two multiply to at most %d",
			maxBenchCallers, protocol.DefaultMaxBody, protocol.DefaultPeerBytes)
	}
	in, err := b.startShortLived(ctx)
	if err != nil {
		return err
	}
	defer in.close()
	pong, err := in.node.Ping(ctx, b.peer)
	if err != nil {
		return err
	}
	b.notef("calling %s over %s: %d B, %d callers, for %v", b.op, pong.Addr, b.size, b.callers, b.length)
	began := time.Now()
	callers, running := errgroup.WithContext(ctx)
	for range b.callers {
		callers.Go(func() error { return b.keepCalling(running, in.node, began) })
	}
	var progress sync.WaitGroup
	progress.Go(func() { b.showProgress(running, began) })
	err = callers.Wait()
	progress.Wait()
	if err != nil && (ctx.Err() == nil || b.calls == 0) { // Ctrl-C still gets its figures
		return err
	}
	return b.summarize(pong, time.Since(began))
}

func (b *bencher) keepCalling(ctx context.Context, n *node.Node, began time.Time) error {
	body := make([]byte, b.size)
	rand.Read(body)
	for last := time.Since(began); ; {
		reply, err := n.Call(ctx, b.peer, b.op, body)
		if err != nil {
			return err
		}
		if b.op == node.OpEcho && !bytes.Equal(reply, body) {
			return errors.New("an echo differed from what was sent")
		}
		now := time.Since(began)
		b.record(now - last)
		if now >= b.length {
			return nil
		}
		last = now
	}
}

func (b *bencher) record(took time.Duration) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.calls++
	if b.calls <= maxBenchSamples {
		b.samples = append(b.samples, took)
	} else if i := mathrand.N(b.calls); i < maxBenchSamples {
		b.samples[i] = took
	}
}

func (b *bencher) showProgress(ctx context.Context, began time.Time) {
	for before := 0; pause(ctx, time.Second); {
		b.mu.Lock()
		calls := b.calls
		b.mu.Unlock()
		b.notef("%4.0f s  %d calls", time.Since(began).Seconds(), calls-before)
		before = calls
	}
}

func (b *bencher) summarize(pong node.Pong, took time.Duration) error {
	slices.Sort(b.samples)
	at := func(q float64) float64 { return b.samples[int(q*float64(len(b.samples)-1))].Seconds() * 1000 }
	r := benchResult{
		Link: pong.Addr, Relayed: pong.Relayed, Size: b.size, Callers: b.callers, Calls: b.calls, Seconds: took.Seconds(),
		Rate: float64(b.calls) / took.Seconds(), P50: at(0.5), P90: at(0.9), P99: at(0.99), Max: at(1),
	}
	if b.asJSON {
		return b.printJSON(r)
	}
	b.printf("%d calls in %.1f s: %.0f a second, %.1f MB/s sent", r.Calls, r.Seconds, r.Rate, r.Rate*float64(r.Size)/1e6)
	b.printf("latency p50/p90/p99/max = %.3f/%.3f/%.3f/%.3f ms", r.P50, r.P90, r.P99, r.Max)
	return nil
}
