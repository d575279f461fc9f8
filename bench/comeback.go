package main

import (
	"context"
	"fmt"
	"math/rand/v2"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/wilco-p2p/wilco/node"
)

// comeback kills a peer for 8 to 12 s, nine times over, and times the calls that
// waited from the start of its new process.
func comeback(ctx context.Context, b *bench) error {
	for _, where := range []string{"the same port", "a new port"} {
		late := make([]time.Duration, 9)
		var trials errgroup.Group
		for i := range late {
			trials.Go(func() (err error) {
				late[i], err = b.outage(ctx, where == "a new port")
				return err
			})
		}
		if err := trials.Wait(); err != nil {
			return err
		}
		b.note("peer down for 8 to 12 s", "median delay after its return on "+where, quantile(late, 0.5).Seconds()*1000, " ms", atMost(250))
		fmt.Println("the slowest:", quantile(late, 1).Round(time.Millisecond))
	}
	return nil
}

func (b *bench) outage(ctx context.Context, move bool) (time.Duration, error) {
	server, err := b.serveNew(ctx, wilcoDisk)
	if err != nil {
		return 0, err
	}
	c, err := newWilcoCaller(ctx, server.setup, node.Config{Dir: server.CallerDir, Listen: []string{"127.0.0.1:0"}})
	if err != nil {
		return 0, err
	}
	defer c.Close()
	if _, err := c.echo(ctx, nil); err != nil {
		return 0, err
	}
	sleep(ctx, time.Second)
	server.kill()
	var waiting errgroup.Group
	for range 10 {
		waiting.Go(func() error { return echoing(c, 128)()(ctx) })
	}
	sleep(ctx, 8*time.Second+rand.N(4*time.Second))
	if _, at, err := splitAddr(server.Addr); err == nil && !move {
		server.Port = int(at.Port())
	}
	back := time.Now()
	if server, err = b.serve(ctx, server.setup, ""); err != nil {
		return 0, err
	}
	defer server.stop()
	err = waiting.Wait()
	return time.Since(back), err
}
