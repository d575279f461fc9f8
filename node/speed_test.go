package node_test

import (
	"context"
	"testing"
	"time"

	"github.com/wilco-p2p/wilco/node"
)

// onLoopback starts a caller, and a receiver whose operation "op" is h, on real sockets.
func onLoopback(tb testing.TB, h node.Handler) (caller *node.Node, peer string) {
	a := must(node.New(node.Config{}))
	b := must(node.New(node.Config{Listen: []string{"127.0.0.1:0"}, Allow: []string{a.ID()}}))
	b.Handle("op", h)
	for _, n := range []*node.Node{a, b} {
		tb.Cleanup(func() { _ = n.Close() })
		if err := n.Start(tb.Context()); err != nil {
			tb.Fatal(err)
		}
	}
	return a, b.Addrs()[0]
}

// BenchmarkCall is for profiles and allocation counts, with both ends in one
// process. The figures that are published come from bench/.
func BenchmarkCall(b *testing.B) {
	caller, peer := onLoopback(b, echo)
	ctx, cancel := context.WithTimeout(b.Context(), time.Hour)
	defer cancel()
	body := make([]byte, 128)
	b.ReportAllocs()
	b.SetParallelism(32)
	b.RunParallel(func(pb *testing.PB) {
		for pb.Next() {
			if _, err := caller.Call(ctx, peer, "op", body); err != nil {
				b.Error(err)
				return
			}
		}
	})
}
