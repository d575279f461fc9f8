//go:build all

package node_test

import (
	"context"
	"runtime"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/wilco-p2p/wilco/node"
)

func footprint() (heap uint64, goroutines int) {
	runtime.GC()
	runtime.GC() // the second empties the pools
	var m runtime.MemStats
	runtime.ReadMemStats(&m)
	return m.HeapAlloc, runtime.NumGoroutine()
}

func TestAMillionCallsLeaveNothingBehind(t *testing.T) {
	others := goleak.IgnoreCurrent()
	t.Cleanup(func() { goleak.VerifyNone(t, others) })
	a, peer := onLoopback(t, func(ctx context.Context, req *node.Request) ([]byte, error) { return req.Body, ctx.Err() })
	body := make([]byte, 128)
	must(a.Call(t.Context(), peer, "op", body))
	heap0, goroutines0 := footprint()

	const callers, each = 100, 10_000
	together(callers, func(int) {
		for range each {
			if reply, err := a.Call(t.Context(), peer, "op", body); err != nil || len(reply) != len(body) {
				t.Errorf("got %d bytes, and %v", len(reply), err)
				return
			}
		}
	})

	const slack = 1 << 20 // about a byte a call
	heap, goroutines := footprint()
	for range 120 {
		if heap <= heap0+slack && goroutines <= goroutines0 {
			t.Logf("heap %d → %d KiB, goroutines %d → %d", heap0>>10, heap>>10, goroutines0, goroutines)
			return
		}
		time.Sleep(250 * time.Millisecond)
		heap, goroutines = footprint()
	}
	t.Errorf("heap %d → %d KiB, goroutines %d → %d", heap0>>10, heap>>10, goroutines0, goroutines)
}
