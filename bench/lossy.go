package main

import (
	"context"
	"time"
)

// lossy shares one connection between small calls and a stream of 1 MiB ones,
// over a path with a 40 ms round trip that loses 1% of packets each way.
func lossy(ctx context.Context, b *bench) error {
	path, err := newBadPath(ctx, 20*time.Millisecond, 0.01)
	if err != nil {
		return err
	}
	defer path.close()
	measure := func(ctx context.Context, system string, l load) (sample, error) {
		s, err := b.newSetup(system)
		if err != nil {
			return sample{}, err
		}
		s.Host = path.ends[0].ip
		server, err := b.serve(ctx, s, path.ends[0].netns)
		if err != nil {
			return sample{}, err
		}
		defer server.stop()
		l.Setup, l.Duration = server.setup, 8*b.cell
		return b.put(ctx, l, path.ends[1].netns)
	}
	return b.hold(ctx, []contest{{
		"128 B beside bulk, 40 ms, 1% loss", load{Size: 128, Callers: 8, Bulk: mib},
		[]string{wilco, grpcGo}, []ratio{{wilco, grpcGo, "p99", atMost(0.5)}},
	}}, measure)
}
