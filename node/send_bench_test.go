package node_test

import (
	"errors"
	"runtime"
	"testing"

	"github.com/wilco-p2p/wilco/node"
)

// BenchmarkDrain delivers a backlog of b.N sends, from disk to disk, over loopback.
func BenchmarkDrain(b *testing.B) {
	must := func(err error) {
		if err != nil {
			b.Fatal(err)
		}
	}
	from, err := node.New(node.Config{Dir: b.TempDir(), Listen: []string{"127.0.0.1:0"}})
	must(err)
	to, err := node.New(node.Config{Dir: b.TempDir(), Listen: []string{"127.0.0.1:0"}, Allow: []string{from.ID()}})
	must(err)
	defer func() { must(errors.Join(from.Close(), to.Close())) }()
	to.Handle("echo", echo)
	must(to.Start(b.Context()))

	const senders = 256
	peer, body := to.Addrs()[0], make([]byte, 256)
	together(senders, func(first int) {
		for i := first; i < b.N; i += senders {
			if _, err := from.Send(b.Context(), peer, "echo", body); err != nil {
				b.Error(err)
			}
		}
	})
	left, done := b.N, make(chan struct{}, 1024)
	from.Observe(func(e node.Event) {
		if e.Kind == node.EventCalled {
			if e.Err != nil {
				b.Error(e.Err)
			}
			done <- struct{}{}
		}
	})
	b.ResetTimer()
	must(from.Start(b.Context()))
	most := 0
	for ; left > 0; left-- {
		<-done
		most = max(most, runtime.NumGoroutine())
	}
	b.StopTimer()
	b.ReportMetric(float64(most), "goroutines")
}
