package main

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"
)

// contest is one load put on several systems, and the ratios that matter.
type contest struct {
	name    string
	load    load
	systems []string
	ratios  []ratio
}

// ratio compares one of our systems with another, by rate or else by p50 or p99.
type ratio struct {
	ours, theirs, by string
	target
}

func calls(ctx context.Context, b *bench) error {
	all := []string{wilco, grpcGo, natsCore, netHTTP, bareQUIC}
	return b.hold(ctx, []contest{
		{"128 B, 64 callers", load{Size: 128, Callers: 64}, all, []ratio{
			{wilco, grpcGo, "", atLeast(3)}, {wilco, natsCore, "", atLeast(2)}, {wilco, grpcGo, "p99", atMost(0.5)},
		}},
		{"128 B, 200 callers", load{Size: 128, Callers: 200}, all, []ratio{{wilco, grpcGo, "", atLeast(4)}}},
		{"128 B, one caller", load{Size: 128, Callers: 1}, append(all, wilcoTCP), []ratio{{wilco, grpcGo, "p50", atMost(1)}}},
		{"4 KiB, 64 callers", load{Size: 4 * kib, Callers: 64}, all, []ratio{{wilco, grpcGo, "", atLeast(1.3)}}},
		{"128 B, 64 callers, on disk", load{Size: 128, Callers: 64}, []string{wilcoDisk, grpcGo, jetStream}, []ratio{
			{wilcoDisk, grpcGo, "", atLeast(1)}, {wilcoDisk, jetStream, "", atLeast(5)},
		}},
		{"1 MiB, 4 callers", load{Size: mib, Callers: 4}, append(all, wilcoTCP), []ratio{
			{wilco, bareQUIC, "", atLeast(0.9)}, {wilcoTCP, grpcGo, "", atLeast(1)}, {wilco, grpcGo, "", target{}},
		}},
	}, b.onLoopback)
}

func streams(ctx context.Context, b *bench) error {
	both, twice := []string{wilco, grpcGo}, []ratio{{wilco, grpcGo, "", atLeast(2)}}
	return b.hold(ctx, []contest{
		{"32 B chunks, one stream", load{Size: 32, Callers: 1, Chunks: 100_000}, both, twice},
		{"32 B chunks, 64 streams", load{Size: 32, Callers: 64, Chunks: 2_000}, both, twice},
	}, b.onLoopback)
}

// onLoopback measures a fresh server from a fresh caller.
func (b *bench) onLoopback(ctx context.Context, system string, l load) (sample, error) {
	server, err := b.serveNew(ctx, system)
	if err != nil {
		return sample{}, err
	}
	defer server.stop()
	l.Setup, l.Duration = server.setup, b.cell
	return b.put(ctx, l, "")
}

// hold runs each contest in interleaved rounds, and reports the medians.
func (b *bench) hold(ctx context.Context, contests []contest, measure func(context.Context, string, load) (sample, error)) error {
	for _, c := range contests {
		c.systems = slices.DeleteFunc(slices.Clone(c.systems), func(s string) bool { return !b.only.MatchString(c.name + ": " + s) })
		if len(c.systems) == 0 {
			continue
		}
		samples := make(map[string][]sample)
		for range b.rounds {
			for _, system := range c.systems {
				s, err := measure(ctx, system, c.load)
				if err != nil {
					return fmt.Errorf("%s: %w", c.name, err)
				}
				samples[system] = append(samples[system], s)
			}
		}
		fmt.Printf("%s\n", c.name)
		for _, system := range c.systems {
			s := medianOf(samples[system])
			fmt.Printf("  %-14s %9.0f a second   p50 %-10v p99 %v\n", system, s.Rate, s.P50.Round(time.Microsecond), s.P99.Round(time.Microsecond))
		}
		for _, r := range c.ratios {
			if samples[r.ours] == nil || samples[r.theirs] == nil {
				continue
			}
			what := strings.TrimSpace(fmt.Sprintf("%s / %s %s", r.ours, r.theirs, r.by))
			b.note(c.name, what, r.of(medianOf(samples[r.ours]))/r.of(medianOf(samples[r.theirs])), times, r.target)
		}
		fmt.Println()
	}
	return nil
}

func (r ratio) of(s sample) float64 {
	return map[string]float64{"": s.Rate, "p50": s.P50.Seconds(), "p99": s.P99.Seconds()}[r.by]
}
