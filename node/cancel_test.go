package node_test

import (
	"context"
	"errors"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"go.opentelemetry.io/otel/trace"

	"github.com/wilco-p2p/wilco/node"
	"github.com/wilco-p2p/wilco/node/nodetest"
)

// sight is what a handler in a chain saw.
type sight struct {
	left  time.Duration
	trace trace.TraceID
	cause error
}

// withChain runs a → b → c, where c waits for its context to end.
func withChain(t *testing.T, test func(t *testing.T, a *node.Node, b, c <-chan sight)) {
	nodetest.Run(t, []string{"a", "b", "c"}, func(t *testing.T, net *nodetest.Network) {
		watch := func(ctx context.Context, saw chan<- sight, work func()) ([]byte, error) {
			deadline, _ := ctx.Deadline()
			left := time.Until(deadline)
			work()
			<-ctx.Done()
			saw <- sight{left, trace.SpanContextFromContext(ctx).TraceID(), context.Cause(ctx)}
			return nil, ctx.Err()
		}
		b, c := make(chan sight, 1), make(chan sight, 1)
		net.Start("c", node.Config{Allow: []string{"b"}}, func(n *node.Node) {
			n.Handle("op", func(ctx context.Context, _ *node.Request) ([]byte, error) { return watch(ctx, c, func() {}) })
		})
		net.Start("b", node.Config{Allow: []string{"a"}}, func(n *node.Node) {
			n.Handle("op", func(ctx context.Context, _ *node.Request) ([]byte, error) {
				return watch(ctx, b, func() { _, _ = n.Call(ctx, "c", "op", nil) })
			})
		})
		test(t, net.Start("a", node.Config{}, nil).Node(), b, c)
	})
}

func TestCancelReachesTheWholeChainWithItsCause(t *testing.T) {
	withChain(t, func(t *testing.T, a *node.Node, b, c <-chan sight) {
		ctx, cancel := context.WithCancelCause(t.Context())
		time.AfterFunc(time.Second, func() { cancel(errors.New("the user left")) })
		var info node.Info
		_, err := a.Call(ctx, "b", "op", nil, node.Report(&info))
		wantError(t, err, node.ErrCancelled, node.RanYes)
		for _, saw := range []sight{<-b, <-c} {
			if !errors.Is(saw.cause, context.Canceled) || !strings.Contains(saw.cause.Error(), "the user left") {
				t.Errorf("the cause is %v", saw.cause)
			}
			if saw.trace.String() != info.TraceID {
				t.Errorf("the trace is %v, want %v", saw.trace, info.TraceID)
			}
		}
	})
}

func TestDeadlineReachesTheWholeChainLessEachReserve(t *testing.T) {
	for budget, child := range map[time.Duration]time.Duration{10 * time.Second: 8 * time.Second, 5 * time.Minute: 270 * time.Second} {
		withChain(t, func(t *testing.T, a *node.Node, b, c <-chan sight) {
			_, err := a.Call(timeout(t, budget), "b", "op", nil)
			wantError(t, err, node.ErrDeadline, node.RanYes)
			for want, saw := range map[time.Duration]sight{budget: <-b, child: <-c} {
				if !errors.Is(saw.cause, context.DeadlineExceeded) || saw.left > want || saw.left < want-100*time.Millisecond {
					t.Errorf("a handler had %v and saw %v, want %v and the deadline", saw.left, saw.cause, want)
				}
			}
		})
	}
}

func TestCancelRacingCompletionLeavesOneFinalState(t *testing.T) {
	var mu sync.Mutex
	starts := make(map[string]int)
	work := func(ctx context.Context, req *node.Request) ([]byte, error) {
		mu.Lock()
		starts[string(req.Body)]++
		mu.Unlock()
		return slowEcho(10*time.Millisecond)(ctx, req)
	}
	withPair(t, work, func(t *testing.T, p *pair) {
		p.wantServing(t)
		finals := make([]string, 1000)
		together(len(finals), func(i int) {
			key := strconv.Itoa(i)
			time.Sleep(time.Duration(i/10) * 20 * time.Millisecond)
			_, raced := p.call(cancelAfter(t, 10*time.Millisecond+time.Duration(i%5-2)*time.Millisecond), key, node.Key(key))
			_, first := p.call(t.Context(), key, node.Key(key))
			_, second := p.call(t.Context(), key, node.Key(key))
			if (first == nil) != (second == nil) || raced == nil && first != nil {
				t.Errorf("%s ended in %v, then %v, then %v", key, raced, first, second)
			}
			finals[i] = "replied"
			if first != nil {
				finals[i] = string(wantError(t, first, node.ErrCancelled, node.RanYes).Code)
			}
		})
		seen := make(map[string]int)
		for i, final := range finals {
			seen[final]++
			if starts[strconv.Itoa(i)] != 1 {
				t.Errorf("%d started %d times", i, starts[strconv.Itoa(i)])
			}
		}
		if len(seen) != 2 {
			t.Errorf("the race was not close: %v", seen)
		}
	})
}

func TestCancelThatOvertakesItsRequestLeavesNoStart(t *testing.T) {
	withPair(t, echo, func(t *testing.T, p *pair) {
		p.wantServing(t)
		p.Set(nodetest.Conditions{Latency: 5 * time.Millisecond, BitsPerSecond: 8e6})
		// The body needs a second on its own stream; the CANCEL passes it.
		_, err := p.call(cancelAfter(t, 100*time.Millisecond), strings.Repeat("x", 1<<20))
		wantError(t, err, node.ErrCancelled, node.RanNo)
		time.Sleep(10 * time.Second)
		p.wantStarts(t, 0)
	})
}

func TestCancelInTheQueueIsRanNo(t *testing.T) {
	cfg := node.Config{Pools: map[string]node.Pool{"one": {Concurrency: 1}}}
	withPairConfig(t, cfg, slowEcho(5*time.Second), func(t *testing.T, p *pair) {
		meanwhile(t, time.Second, func() {
			_, err := p.call(cancelAfter(t, time.Second), "")
			wantError(t, err, node.ErrCancelled, node.RanNo)
		})
		p.mustCall(t, "holds the slot")
		time.Sleep(time.Second)
		p.wantStarts(t, 1)
	}, node.InPool("one"))
}

func TestCancelMadeDuringAPartitionArrivesAfterIt(t *testing.T) {
	stopped := false
	work := func(ctx context.Context, _ *node.Request) ([]byte, error) {
		<-ctx.Done()
		stopped = errors.Is(context.Cause(ctx), node.ErrCancelled)
		return nil, ctx.Err()
	}
	withPair(t, work, func(t *testing.T, p *pair) {
		meanwhile(t, time.Second, func() { p.Partition("a", "b") })
		_, err := p.call(cancelAfter(t, 10*time.Second), "")
		wantError(t, err, node.ErrCancelled, node.RanYes)
		p.Heal("a", "b")
		time.Sleep(15 * time.Second)
		if err := p.b.Node().Close(); err != nil || !stopped {
			t.Errorf("the handler was not cancelled (%v)", err)
		}
	})
}

func TestKeepRunningLeavesTheWorkToBeCollected(t *testing.T) {
	withPair(t, slowEcho(5*time.Second), func(t *testing.T, p *pair) {
		_, err := p.call(cancelAfter(t, time.Second), "x", node.Key("k"), node.KeepRunning())
		wantError(t, err, node.ErrCancelled, node.RanYes)
		p.mustCall(t, "x", node.Key("k"))
		p.wantStarts(t, 1)
	})
}

func TestACallCanBeCancelledAfterItsClockHasJumped(t *testing.T) {
	withPair(t, slowEcho(time.Hour), func(t *testing.T, p *pair) {
		meanwhile(t, time.Second, func() {
			p.a.JumpClock(time.Hour)
			p.Cut("a", "b")
		})
		_, err := p.call(cancelAfter(t, 5*time.Second), "x")
		wantError(t, err, node.ErrCancelled, node.RanYes)
		time.Sleep(time.Second)
		wantRequests(t, p.b)
	})
}

func TestACancelDoesNotRepeatAnotherCallsError(t *testing.T) {
	var told atomic.Value
	waits := func(ctx context.Context, _ *node.Request) ([]byte, error) {
		<-ctx.Done()
		told.Store(context.Cause(ctx).Error())
		return nil, ctx.Err()
	}
	withPair(t, waits, func(t *testing.T, p *pair) {
		ctx, cancel := context.WithCancelCause(t.Context()) // as errgroup does
		defer cancel(nil)
		meanwhile(t, time.Second, func() {
			_, err := p.a.Node().Call(ctx, "c", "op", nil)
			cancel(err)
		})
		_, err := p.call(ctx, "")
		wantError(t, err, node.ErrCancelled, node.RanYes)
		time.Sleep(time.Second)
		if got := told.Load(); got != "cancelled: another call failed: unreachable" {
			t.Errorf("b was told %q", got)
		}
	})
}
