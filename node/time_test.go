package node_test

import (
	"context"
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/wilco-p2p/wilco/node"
	"github.com/wilco-p2p/wilco/node/nodetest"
)

func TestSilentHandlerIsNotDead(t *testing.T) {
	withPair(t, slowEcho(9*time.Minute), func(t *testing.T, p *pair) {
		meanwhile(t, 2*time.Minute, func() { p.Cut("a", "b") })
		meanwhile(t, 5*time.Minute, func() { p.Partition("a", "b") })
		meanwhile(t, 7*time.Minute, func() { p.Heal("a", "b") })
		var info node.Info
		p.mustCall(t, "patience", node.Report(&info))
		p.wantStarts(t, 1)
		if info.Attempts != 1 {
			t.Errorf("the body was sent %d times", info.Attempts)
		}
	})
}

func TestVanishedPeerIsReportedWithinTwoSeconds(t *testing.T) {
	withPair(t, slowEcho(time.Hour), func(t *testing.T, p *pair) {
		began := time.Now()
		meanwhile(t, 10*time.Second, func() { p.Partition("a", "b") })
		var noticed time.Duration
		_, err := p.call(timeout(t, 20*time.Second), "", node.Progress(func(e node.Event) {
			if e.Kind == node.EventRetry && noticed == 0 && errors.Is(e.Err, node.ErrUnreachable) {
				noticed = time.Since(began) - 10*time.Second
			}
		}))
		wantError(t, err, node.ErrDeadline, node.RanYes)
		if noticed <= 0 || noticed > 2*time.Second {
			t.Errorf("noticed after %v", noticed)
		}
	})
}

func TestDeadlineIsTheCallersOrElseTheOperations(t *testing.T) {
	withPair(t, slowEcho(time.Minute), func(t *testing.T, p *pair) {
		began := time.Now()
		_, err := p.call(t.Context(), "")
		wantError(t, err, node.ErrDeadline, node.RanYes)
		if took := time.Since(began); took != 5*time.Second || !errors.Is(err, context.DeadlineExceeded) {
			t.Errorf("got %v after %v", err, took)
		}
		if _, err := p.call(timeout(t, 2*time.Minute), ""); err != nil {
			t.Errorf("with a longer deadline: %v", err)
		}
	}, node.DefaultTimeout(5*time.Second))
}

func TestOperatorCapsTheDeadline(t *testing.T) {
	withPairConfig(t, node.Config{Limits: node.Limits{Timeout: time.Second}}, slowEcho(time.Minute), func(t *testing.T, p *pair) {
		began := time.Now()
		_, err := p.call(timeout(t, time.Hour), "")
		if wantError(t, err, node.ErrDeadline, node.RanYes); time.Since(began) > 2*time.Second {
			t.Errorf("it took %v", time.Since(began))
		}
	})
}

func TestDuplicateDoesNotExtendTheDeadline(t *testing.T) {
	withPair(t, slowEcho(time.Minute), func(t *testing.T, p *pair) {
		together(2, func(i int) {
			time.Sleep(time.Duration(i) * time.Second)
			_, err := p.call(timeout(t, []time.Duration{5 * time.Second, time.Hour}[i]), "", node.Key("k"))
			wantError(t, err, node.ErrDeadline, node.RanYes)
		})
		p.wantStarts(t, 1)
	})
}

func TestWorkWhoseDeadlinePassedInTheQueueNeverStarts(t *testing.T) {
	cfg := node.Config{Pools: map[string]node.Pool{"one": {Concurrency: 1}}}
	withPairConfig(t, cfg, slowEcho(5*time.Second), func(t *testing.T, p *pair) {
		meanwhile(t, time.Second, func() {
			if _, err := p.call(timeout(t, time.Second), ""); !errors.Is(err, node.ErrDeadline) {
				t.Errorf("got %v", err)
			}
		})
		p.mustCall(t, "holds the slot")
		time.Sleep(time.Second)
		p.wantStarts(t, 1)
	}, node.InPool("one"))
}

func TestOperatorsCapPassingInTheQueueLeavesTheCallerItsTime(t *testing.T) {
	cfg := node.Config{Pools: map[string]node.Pool{"one": {Concurrency: 1, Timeout: time.Second}}}
	deaf := func(_ context.Context, req *node.Request) ([]byte, error) {
		time.Sleep(3 * time.Second)
		return req.Body, nil
	}
	withPairConfig(t, cfg, deaf, func(t *testing.T, p *pair) {
		together(2, func(int) {
			if _, err := p.call(timeout(t, time.Minute), ""); err != nil {
				t.Error(err)
			}
		})
		p.wantStarts(t, 2)
	}, node.InPool("one"))
}

func TestUnreachablePeerEndsInNoUnlessTheCallIsKeyed(t *testing.T) {
	withPair(t, echo, func(t *testing.T, p *pair) {
		p.Partition("a", "b")
		_, err := p.call(t.Context(), "")
		wantError(t, err, node.ErrUnreachable, node.RanNo)
		_, err = p.call(t.Context(), "", node.Key("k"))
		if e := wantError(t, err, node.ErrUnreachable, node.RanUnknown); !strings.Contains(e.Message, "sent nothing") {
			t.Errorf("the message is %q", e.Message)
		}
	})
}

func TestUnansweredAttemptEndsInUnknown(t *testing.T) {
	withPair(t, echo, func(t *testing.T, p *pair) {
		p.wantServing(t)
		p.Partition("a", "b")
		_, err := p.call(t.Context(), "")
		wantError(t, err, node.ErrUnreachable, node.RanUnknown)
	})
}

func TestLargeBodyOnASlowPathIsSentOnce(t *testing.T) {
	withPair(t, echo, func(t *testing.T, p *pair) {
		p.Set(nodetest.Conditions{Latency: 20 * time.Millisecond, BitsPerSecond: 1e6})
		var info node.Info
		p.mustCall(t, strings.Repeat("x", 2<<20), node.Report(&info), node.Progress(func(e node.Event) {
			if e.Kind == node.EventRetry {
				t.Errorf("it met %v", e.Err)
			}
		}))
		if info.Attempts != 1 || info.Took < 30*time.Second {
			t.Errorf("got %+v", info)
		}
	})
}

func TestRepliesThatQueueOnASlowPathAreAskedForOnce(t *testing.T) {
	large := func(context.Context, *node.Request) ([]byte, error) { return make([]byte, 64<<10), nil }
	withPair(t, large, func(t *testing.T, p *pair) {
		p.wantServing(t)
		p.Set(nodetest.Conditions{Latency: 10 * time.Millisecond, BitsPerSecond: 1e6})
		together(40, func(int) {
			var info node.Info
			if _, err := p.call(t.Context(), "", node.Report(&info)); err != nil || info.Attempts != 1 {
				t.Errorf("%d attempts, and %v", info.Attempts, err)
			}
		})
	})
}
