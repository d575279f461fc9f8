package node_test

import (
	"context"
	"testing"
	"time"

	"github.com/wilco-p2p/wilco/node"
	"github.com/wilco-p2p/wilco/node/nodetest"
)

func TestShutdownFinishesRunningWorkAndRefusesNew(t *testing.T) {
	withPair(t, slowEcho(5*time.Second), func(t *testing.T, p *pair) {
		meanwhile(t, time.Second, func() {
			signalled, cancel := context.WithCancel(t.Context())
			cancel()
			if err := p.b.Node().Shutdown(signalled); err != nil {
				t.Error(err)
			}
		})
		meanwhile(t, 2*time.Second, func() {
			if pong, err := p.a.Node().Ping(t.Context(), "b"); err != nil || !pong.Draining {
				t.Errorf("got %+v, %v", pong, err)
			}
			p.Set(nodetest.Conditions{}) // With no latency, no attempt is unanswered at the deadline.
			_, err := p.call(timeout(t, 500*time.Millisecond), "new")
			if e := wantError(t, err, node.ErrDeadline, node.RanNo); e.Attempts == 0 {
				t.Errorf("got %v", e)
			}
			p.Cut("a", "b")
		})
		p.mustCall(t, "running")
		p.wantStarts(t, 1)
	})
}

func TestShutdownSendsQueuedWorkToTheNextProcess(t *testing.T) {
	cfg := node.Config{Pools: map[string]node.Pool{"one": {Concurrency: 1}}}
	withPairConfig(t, cfg, slowEcho(5*time.Second), func(t *testing.T, p *pair) {
		meanwhile(t, time.Second, func() {
			if err := p.b.Node().Shutdown(t.Context()); err != nil {
				t.Error(err)
			}
			p.wantStarts(t, 1)
			p.b.Restart()
		})
		together(3, func(int) { p.mustCall(t, "x") })
		p.wantStarts(t, 3)
	}, node.InPool("one"))
}

func TestWorkThatOutlastsTheDrainIsInterrupted(t *testing.T) {
	restart := func(t *testing.T, p *pair) {
		meanwhile(t, time.Second, func() {
			if err := p.b.Node().Shutdown(t.Context()); err == nil {
				t.Error("Shutdown did not say that it cut work short")
			}
			p.b.Restart()
		})
	}
	withPair(t, slowEcho(time.Minute), func(t *testing.T, p *pair) {
		restart(t, p)
		for range 2 {
			_, err := p.call(t.Context(), "", node.Key("k"))
			wantError(t, err, node.ErrInterrupted, node.RanUnknown)
		}
		p.wantStarts(t, 1)
	})
	withPair(t, slowEcho(time.Minute), func(t *testing.T, p *pair) {
		restart(t, p)
		p.mustCall(t, "again")
		p.wantStarts(t, 2)
	}, node.Idempotent())
}

func TestCloseEndsWaitingCalls(t *testing.T) {
	withPair(t, slowEcho(time.Minute), func(t *testing.T, p *pair) {
		meanwhile(t, time.Second, func() {
			if err := p.a.Node().Close(); err != nil {
				t.Error(err)
			}
		})
		_, err := p.call(t.Context(), "")
		wantError(t, err, node.ErrClosed, node.RanYes)
		_, err = p.call(t.Context(), "")
		wantError(t, err, node.ErrClosed, node.RanNo)
	})
}

func TestShutdownWaitsForALargeReplyOnASlowPathButNotForADeadPeer(t *testing.T) {
	for _, vanish := range []bool{false, true} {
		large := func(context.Context, *node.Request) ([]byte, error) { return make([]byte, 1<<20), nil }
		withPair(t, large, func(t *testing.T, p *pair) {
			p.Set(nodetest.Conditions{Latency: 10 * time.Millisecond, BitsPerSecond: 1e6})
			meanwhile(t, time.Second, func() {
				if vanish {
					p.Partition("a", "b")
				}
				began := time.Now()
				if err := p.b.Node().Shutdown(context.Background()); err != nil || vanish && time.Since(began) > 5*time.Second {
					t.Errorf("Shutdown took %v: %v", time.Since(began), err)
				}
			})
			if reply, err := p.call(timeout(t, time.Minute), ""); !vanish && len(reply) != 1<<20 {
				t.Errorf("got %d bytes, and %v", len(reply), err)
			}
		})
	}
}
