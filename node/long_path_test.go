package node_test

import (
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/wilco-p2p/wilco/node"
	"github.com/wilco-p2p/wilco/node/nodetest"
)

// longPath has a round trip of 3 s, and loss.
var longPath = nodetest.Conditions{Latency: 1500 * time.Millisecond, Jitter: 50 * time.Millisecond, Loss: 0.05}

func TestCallsCrossARoundTripOfThreeSeconds(t *testing.T) {
	run := func(t *testing.T, p *pair) {
		p.Set(longPath)
		const calls = 20
		together(calls, func(i int) {
			time.Sleep(time.Duration(i) * time.Second)
			p.mustCall(t, strings.Repeat("x", i<<11))
		})
		p.wantStarts(t, calls)
	}
	t.Run("direct", func(t *testing.T) { withPair(t, slowEcho(5*time.Second), run) })
	t.Run("relayed", func(t *testing.T) { withRelay(t, slowEcho(5*time.Second), run) })
}

func TestRunningCallOutlastsAPathThatBecomesLong(t *testing.T) {
	withPair(t, slowEcho(time.Minute), func(t *testing.T, p *pair) {
		lost := p.countEvents(node.EventUnlinked)
		meanwhile(t, time.Second, func() { p.Set(nodetest.Conditions{Latency: longPath.Latency}) })
		p.mustCall(t, "hello")
		p.wantStarts(t, 1)
		if lost.Load() != 1 {
			t.Errorf("%d links were lost, want only the one that was measured on the short path", lost.Load())
		}
	})
}

func TestFirstPingCrossesARoundTripOfThreeSeconds(t *testing.T) {
	withPair(t, echo, func(t *testing.T, p *pair) {
		p.Set(nodetest.Conditions{Latency: longPath.Latency})
		if pong, err := p.a.Node().Ping(t.Context(), "b"); err != nil || pong.RTT.Round(time.Second) != 3*time.Second {
			t.Errorf("got %v, %v", pong.RTT, err)
		}
	})
}

func TestDeadAfterAndDialTimeoutAreSettings(t *testing.T) {
	nodetest.Run(t, []string{"a", "b"}, func(t *testing.T, net *nodetest.Network) {
		net.Start("b", node.Config{}, nil)
		a := net.Start("a", node.Config{DeadAfter: 7 * time.Second, DialTimeout: time.Second}, nil).Node()
		if _, err := a.Ping(t.Context(), "b"); err != nil {
			t.Fatal(err)
		}
		net.Partition("a", "b")
		for _, want := range []string{"silent for 7s", "no answer in 1s"} {
			if _, err := a.Ping(t.Context(), "b"); !errors.Is(err, node.ErrUnreachable) || !strings.Contains(err.Error(), want) {
				t.Errorf("got %v, want %q", err, want)
			}
		}
	})
	for want, cfg := range map[string]node.Config{
		"from 1s to 30s, not 1ms":  {DeadAfter: time.Millisecond},
		"from 1s to 1m0s, not -1s": {DialTimeout: -time.Second},
	} {
		if _, err := node.New(cfg); !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}
