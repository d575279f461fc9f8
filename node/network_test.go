package node_test

import (
	"bytes"
	"context"
	"encoding/binary"
	"sync/atomic"
	"testing"
	"time"

	"github.com/wilco-p2p/wilco/node"
	"github.com/wilco-p2p/wilco/node/nodetest"
)

// withRelay is withPair, where a and b can reach each other only through c.
func withRelay(t *testing.T, h node.Handler, test func(*testing.T, *pair)) {
	t.Helper()
	nodetest.Run(t, []string{"a", "b", "c"}, func(t *testing.T, net *nodetest.Network) {
		p := &pair{Network: net}
		net.Set(nodetest.Conditions{Latency: 10 * time.Millisecond})
		net.Partition("a", "b")
		net.Start("c", node.Config{Relay: true, Allow: []string{"a", "b"}}, nil)
		p.a = net.Start("a", node.Config{Via: []string{"c"}}, nil)
		p.b = net.Start("b", node.Config{Via: []string{"c"}, Allow: []string{"a"}}, func(n *node.Node) {
			n.Handle("op", func(ctx context.Context, req *node.Request) ([]byte, error) {
				p.starts.Add(1)
				return h(ctx, req)
			})
		})
		time.Sleep(time.Second)
		test(t, p)
	})
}

func (p *pair) wantRelayed(t *testing.T, want bool) {
	t.Helper()
	if pong, err := p.a.Node().Ping(t.Context(), "b"); err != nil || pong.Relayed != want {
		t.Errorf("ping by %s, %v; want relayed: %v", pong.Addr, err, want)
	}
}

// countEvents counts a's events of one kind from now on.
func (p *pair) countEvents(kind node.EventKind) *atomic.Int64 {
	var count atomic.Int64
	p.a.Node().Observe(func(e node.Event) {
		if e.Kind == kind {
			count.Add(1)
		}
	})
	return &count
}

func TestLongCallStaysOnOneRelayedLink(t *testing.T) {
	withRelay(t, slowEcho(9*time.Minute), func(t *testing.T, p *pair) {
		lost := p.countEvents(node.EventUnlinked)
		p.mustCall(t, "hello")
		p.wantRelayed(t, true)
		p.wantStarts(t, 1)
		if lost.Load() != 0 {
			t.Errorf("%d links were lost", lost.Load())
		}
	})
}

func TestStreamMovesToADirectLinkUnnoticed(t *testing.T) {
	const chunks, size = 300, 20 << 10
	chunk := func(i int) []byte { return binary.BigEndian.AppendUint32(make([]byte, size), uint32(i)) }
	withRelay(t, func(_ context.Context, req *node.Request) (_ []byte, err error) {
		for i := 0; i < chunks && err == nil; i++ {
			time.Sleep(100 * time.Millisecond)
			err = req.Send(chunk(i))
		}
		return nil, err
	}, func(t *testing.T, p *pair) {
		retries, lost, i := p.countEvents(node.EventRetry), p.countEvents(node.EventUnlinked), 0
		for got, err := range p.a.Node().Stream(t.Context(), "b", "op", nil) {
			if err != nil || !bytes.Equal(got, chunk(i)) {
				t.Fatalf("chunk %d: %v", i, err)
			}
			if i++; i == 10 {
				p.wantRelayed(t, true)
				p.Heal("a", "b")
			}
		}
		if i != chunks || retries.Load() != 0 || lost.Load() != 1 {
			t.Errorf("%d chunks, %d retries and %d closed links; want only the relayed link closed", i, retries.Load(), lost.Load())
		}
		p.wantRelayed(t, false)
		p.wantStarts(t, 1)
	})
}

func TestCallFallsBackToTheRelayWhenTheDirectPathDies(t *testing.T) {
	withRelay(t, slowEcho(time.Minute), func(t *testing.T, p *pair) {
		p.Heal("a", "b")
		p.wantRelayed(t, false)
		meanwhile(t, 10*time.Second, func() { p.Partition("a", "b") })
		p.mustCall(t, "hello")
		p.wantRelayed(t, true)
		p.wantStarts(t, 1)
	})
}

func TestCallOutlastsARestartOfItsRelay(t *testing.T) {
	withRelay(t, slowEcho(time.Minute), func(t *testing.T, p *pair) {
		meanwhile(t, 10*time.Second, p.Host("c").Crash)
		meanwhile(t, 40*time.Second, p.Host("c").Restart)
		p.mustCall(t, "hello")
		p.wantStarts(t, 1)
	})
}
