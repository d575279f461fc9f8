package main

import (
	"context"
	"errors"
	"fmt"
	"time"
)

// footprint measures the binary: idle, on its disk ledger, and for one ping.
func footprint(ctx context.Context, b *bench) error {
	server, err1 := b.newHome(ctx)
	caller, err2 := b.newHome(ctx)
	if err := errors.Join(err1, err2); err != nil {
		return err
	}
	if err := server.serve(ctx, "--exec", "echo=cat", "--allow", caller.id); err != nil {
		return err
	}
	defer server.stop()
	sleep(ctx, 5*time.Second)
	idle, err := usageOf(server.process.Process.Pid)
	if err != nil {
		return err
	}
	b.note("idle wilco serve", "resident memory", idle.resident, " MiB", atMost(40))
	var took []time.Duration
	for range 31 {
		began := time.Now()
		if out, err := caller.command(ctx, "ping", "-c", "1", server.addr).CombinedOutput(); err != nil {
			return fmt.Errorf("%w: %s", err, out)
		}
		took = append(took, time.Since(began))
	}
	b.note("wilco ping -c 1", "median from start to exit", quantile(took, 0.5).Seconds()*1000, " ms", atMost(50))
	return nil
}
