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
	defer goleak.VerifyNone(t, goleak.IgnoreCurrent())
	a := must(node.New(node.Config{}))
	defer a.Close()
	b := must(node.New(node.Config{Listen: []string{"127.0.0.1:0"}, Allow: []string{a.ID()}}))
	defer b.Close()
	b.Handle("echo", func(ctx context.Context, req *node.Request) ([]byte, error) { return req.Body, ctx.Err() })
	for _, n := range []*node.Node{a, b} {
		if err := n.Start(t.Context()); err != nil {
			t.Fatal(err)
		}
	}
	peer, body := b.Addrs()[0], make([]byte, 128)
	must(a.Call(t.Context(), peer, "echo", body))
	heap0, goroutines0 := footprint()

	const callers, each = 100, 10_000
	together(callers, func(int) {
		for range each {
			if reply, err := a.Call(t.Context(), peer, "echo", body); err != nil || len(reply) != len(body) {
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
