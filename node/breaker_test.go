package node_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/wilco-p2p/wilco/node"
	"github.com/wilco-p2p/wilco/node/nodetest"
)

// obey does what the body says: fail, bad, busy, hang, or else echo.
func obey(ctx context.Context, req *node.Request) ([]byte, error) {
	switch string(req.Body) {
	case "fail":
		return nil, errors.New("it broke")
	case "bad":
		return nil, node.BadRequest(errors.New("nonsense"))
	case "busy":
		return nil, node.TryLater(0)
	case "hang":
		<-ctx.Done()
		return nil, ctx.Err()
	}
	return req.Body, nil
}

// eventsOf returns a function that lists n's events of one kind so far.
func eventsOf(n *node.Node, kind node.EventKind) func() []node.Event {
	var mu sync.Mutex
	var events []node.Event
	n.Observe(func(e node.Event) {
		mu.Lock()
		defer mu.Unlock()
		if e.Kind == kind {
			events = append(events, e)
		}
	})
	return func() []node.Event {
		mu.Lock()
		defer mu.Unlock()
		return slices.Clone(events)
	}
}

func (p *pair) mustFail(ctx context.Context, t *testing.T, body string, code node.Code, ran node.Ran, opts ...node.CallOption) *node.Error {
	t.Helper()
	_, err := p.call(ctx, body, opts...)
	return wantError(t, err, code, ran)
}

func (p *pair) trip(t *testing.T) {
	t.Helper()
	for range 5 {
		p.mustFail(t.Context(), t, "fail", node.ErrFailed, node.RanYes)
	}
}

func TestABreakerOpensForOneOperationAndAdmitsOneProbe(t *testing.T) {
	withPair(t, obey, func(t *testing.T, p *pair) {
		changes := eventsOf(p.a.Node(), node.EventBreaker)
		p.trip(t)
		if e := p.mustFail(t.Context(), t, "ok", node.ErrCircuitOpen, node.RanNo); e.RetryAfter != time.Second {
			t.Errorf("retry after %v", e.RetryAfter)
		}
		p.wantStarts(t, 5)
		p.wantServing(t)
		want := node.BreakerStatus{Peer: p.b.ID(), Op: "op", State: "open"}
		if all := p.a.Node().Status().Breakers; !slices.ContainsFunc(all, func(b node.BreakerStatus) bool { b.Wait = 0; return b == want }) {
			t.Errorf("status shows %+v", all)
		}

		time.Sleep(time.Second)
		p.mustFail(t.Context(), t, "fail", node.ErrFailed, node.RanYes)
		p.mustFail(t.Context(), t, "ok", node.ErrCircuitOpen, node.RanNo)

		time.Sleep(2 * time.Second)
		meanwhile(t, time.Second, func() { p.mustFail(t.Context(), t, "ok", node.ErrCircuitOpen, node.RanNo) })
		p.mustFail(cancelAfter(t, 2*time.Second), t, "hang", node.ErrCancelled, node.RanYes)
		p.mustCall(t, "the cancelled probe freed its place")

		var states []string
		for _, e := range changes() {
			states = append(states, e.State)
		}
		if want := []string{"open", "half-open", "open", "half-open", "closed"}; !slices.Equal(states, want) {
			t.Errorf("the breaker went %v, want %v", states, want)
		}
	})
}

func TestCancelsBadRequestsAndRefusalsOpenNoBreaker(t *testing.T) {
	withPair(t, obey, func(t *testing.T, p *pair) {
		for range 6 {
			p.mustFail(t.Context(), t, "bad", node.ErrBadRequest, node.RanYes)
			p.mustFail(cancelAfter(t, time.Second), t, "hang", node.ErrCancelled, node.RanYes)
			p.mustFail(t.Context(), t, "busy", node.ErrBusy, node.RanNo)
			p.mustFail(timeout(t, -time.Second), t, "too late", node.ErrDeadline, node.RanNo)
			p.mustFail(t.Context(), t, "fail", node.ErrFailed, node.RanYes, node.Key("one failure, replayed"))
		}
		p.mustCall(t, "ok")
	})
}

func TestTimeoutsLongerThanTheWindowOpenTheBreaker(t *testing.T) {
	withPair(t, obey, func(t *testing.T, p *pair) {
		for range 5 {
			p.mustFail(timeout(t, 70*time.Second), t, "hang", node.ErrDeadline, node.RanYes)
		}
		p.mustFail(t.Context(), t, "ok", node.ErrCircuitOpen, node.RanNo)
		p.mustCall(t, "ok", node.WithBreaker(node.Breaker{Off: true}))
	})
}

func TestAPeersBreakerClosesWhenItComesBack(t *testing.T) {
	withPair(t, obey, func(t *testing.T, p *pair) {
		p.mustCall(t, "ok")
		time.Sleep(10 * time.Second) // for b's address book to be saved
		p.b.Crash()
		time.Sleep(time.Minute) // for the link to be given up
		for range 5 {
			_, _ = p.call(timeout(t, 5*time.Second), "ok")
		}
		_, err := p.a.Node().Call(t.Context(), "b", "echo", nil)
		wantError(t, err, node.ErrCircuitOpen, node.RanNo)
		p.mustFail(t.Context(), t, "ok", node.ErrCircuitOpen, node.RanUnknown, node.Key("k"))
		p.b.Restart()
		time.Sleep(100 * time.Millisecond)
		p.mustCall(t, "ok")
	})
}

func TestAnOpenBreakerBlocksNoCancel(t *testing.T) {
	withPair(t, obey, func(t *testing.T, p *pair) {
		meanwhile(t, time.Second, func() { p.trip(t) })
		p.mustFail(cancelAfter(t, 2*time.Second), t, "hang", node.ErrCancelled, node.RanYes)
		time.Sleep(time.Second)
		if got := poolOf(t, p.b.Node(), "op"); got.Running != 0 {
			t.Errorf("the cancel did not arrive: %+v", got)
		}
	})
}

func TestInvalidRepliesOpenTheBreaker(t *testing.T) {
	withPair(t, obey, func(t *testing.T, p *pair) {
		never := node.Check(func(reply []byte) error { return fmt.Errorf("%s has no sources", reply) })
		for range 3 {
			p.mustFail(t.Context(), t, "essay", node.ErrInvalidReply, node.RanYes, never)
		}
		for chunk, err := range p.a.Node().Stream(t.Context(), "b", "op", []byte("essay"), never) {
			if wantError(t, err, node.ErrInvalidReply, node.RanYes); chunk != nil {
				t.Errorf("an invalid reply was yielded: %q", chunk)
			}
		}
		_, err := node.CallJSON[int](t.Context(), p.a.Node(), "b", "op", "not a number")
		wantError(t, err, node.ErrInvalidReply, node.RanYes)
		p.mustFail(t.Context(), t, "ok", node.ErrCircuitOpen, node.RanNo)
	})
}

func TestRetriesDoNotMultiplyAlongAChain(t *testing.T) {
	names := []string{"h0", "h1", "h2", "h3", "h4"}
	nodetest.Run(t, names, func(t *testing.T, net *nodetest.Network) {
		var attempts atomic.Int64
		for i, name := range names {
			// With no breaker to help, the budget alone has to hold.
			net.Start(name, node.Config{Allow: names, Breaker: node.Breaker{Off: true}}, func(n *node.Node) {
				n.Handle("op", func(ctx context.Context, _ *node.Request) ([]byte, error) {
					if i == 4 {
						attempts.Add(1)
						return nil, node.TryLater(0)
					}
					return n.Call(ctx, names[i+1], "op", nil)
				})
			})
		}
		denials, began := eventsOf(net.Host("h3").Node(), node.EventRetryDenied), time.Now()
		calls := eventsOf(net.Host("h3").Node(), node.EventCalled)
		together(100, func(int) {
			_, err := net.Host("h0").Node().Call(t.Context(), "h1", "op", nil)
			if e := wantError(t, err, node.ErrFailed, node.RanYes); e.Origin == nil || e.Origin.Code != node.ErrBusy {
				t.Errorf("the origin is %+v", e.Origin)
			}
		})
		allowed := 100 + 50 + 0.2*100 + 2*time.Since(began).Seconds()
		// A call that starts early may have all of its 10 attempts paid for.
		cutShort := slices.DeleteFunc(calls(), func(e node.Event) bool { return e.Attempts == 10 })
		if got := attempts.Load(); got <= 100 || float64(got) > allowed || len(denials()) != len(cutShort) {
			t.Errorf("%d attempts, and %d denials for %d calls; the budget allows %.0f attempts", got, len(denials()), len(cutShort), allowed)
		}
	})
}

func TestARetryThatIsNeverMadeCostsNothing(t *testing.T) {
	later := func(context.Context, *node.Request) ([]byte, error) { return nil, node.TryLater(time.Minute) }
	withPair(t, later, func(t *testing.T, p *pair) {
		denials := eventsOf(p.a.Node(), node.EventRetryDenied)
		for range 200 {
			_, err := p.a.Node().Call(cancelAfter(t, 100*time.Millisecond), "b", "op", nil)
			wantError(t, err, node.ErrCancelled, node.RanNo)
		}
		if len(denials()) > 0 {
			t.Errorf("%d retries were denied", len(denials()))
		}
	})
}

func TestNoBreakerOrBudgetFailsASend(t *testing.T) {
	var open atomic.Bool
	h := func(ctx context.Context, req *node.Request) ([]byte, error) {
		if string(req.Body) != "fail" && !open.Load() {
			return nil, node.TryLater(0)
		}
		return obey(ctx, req)
	}
	withPair(t, h, func(t *testing.T, p *pair) {
		p.trip(t)
		denials := eventsOf(p.a.Node(), node.EventRetryDenied)
		var ids []node.ID
		for i := range 20 {
			ids = append(ids, p.send(t, "x"), p.send(t, "x", node.Key(fmt.Sprint(i))))
		}
		time.Sleep(10 * time.Second)
		open.Store(true)
		for _, id := range ids {
			p.wantReply(t, id, "x")
		}
		if len(denials()) > 0 {
			t.Errorf("%d retries were denied", len(denials()))
		}
	})
}

func TestOneCrashOrPauseUnderManyCallsOpensNoBreaker(t *testing.T) {
	for name, mishap := range map[string]func(*pair){
		"crash": func(p *pair) { p.b.Crash(); p.b.Restart() },
		"pause": func(p *pair) { p.Partition("a", "b"); time.Sleep(2 * time.Second); p.Heal("a", "b") },
	} {
		t.Run(name, func(t *testing.T) {
			withPair(t, slowEcho(time.Second), func(t *testing.T, p *pair) {
				changes := eventsOf(p.a.Node(), node.EventBreaker)
				meanwhile(t, time.Second/2, func() { mishap(p) })
				together(40, func(i int) {
					time.Sleep(time.Duration(i) * 10 * time.Millisecond)
					if _, err := p.call(timeout(t, 2*time.Second), "x"); err == nil {
						t.Error("a call was not affected")
					}
				})
				p.mustCall(t, "ok")
				if len(changes()) > 0 {
					t.Errorf("a breaker went %s", changes()[0].State)
				}
			})
		})
	}
}

func TestAFailureCountsOnlyAtTheHopWhereItBegan(t *testing.T) {
	own := errors.New("exit status 1")
	for name, c := range map[string]struct {
		passOn func(*node.Request, error) error
		counts bool
	}{
		"wrapped":   {passOn: func(_ *node.Request, err error) error { return fmt.Errorf("no draft: %w", err) }},
		"quoted":    {passOn: func(_ *node.Request, err error) error { return errors.New("no draft: " + err.Error()) }},
		"unrelated": {passOn: func(*node.Request, error) error { return own }, counts: true},
	} {
		t.Run(name, func(t *testing.T) {
			var middle *node.Node
			h := func(ctx context.Context, req *node.Request) ([]byte, error) {
				_, err := middle.Call(ctx, "c", "op", req.Body)
				return nil, c.passOn(req, err)
			}
			withPair(t, h, func(t *testing.T, p *pair) {
				middle = p.b.Node()
				p.Start("c", node.Config{Allow: []string{"b"}}, func(n *node.Node) { n.Handle("op", obey) })
				p.trip(t)
				if c.counts {
					p.mustFail(t.Context(), t, "fail", node.ErrCircuitOpen, node.RanNo)
				} else if e := p.mustFail(t.Context(), t, "fail", node.ErrFailed, node.RanYes); e.Origin == nil || e.Origin.Code != node.ErrCircuitOpen {
					t.Errorf("the origin is %+v, want the middle node's open breaker", e.Origin)
				}
			})
		})
	}
}

func TestForwardedHTTPHasAnOperationBreakerOnlyIfOneIsConfigured(t *testing.T) {
	withPair(t, obey, func(t *testing.T, p *pair) {
		forwarded := node.Meta(map[string]string{"wilco.http": "1"})
		for range 20 {
			p.mustFail(t.Context(), t, "fail", node.ErrFailed, node.RanYes, forwarded)
		}
		configured := node.WithBreaker(node.Breaker{Failures: 1})
		p.mustFail(t.Context(), t, "fail", node.ErrFailed, node.RanYes, forwarded, configured)
		p.mustFail(t.Context(), t, "ok", node.ErrCircuitOpen, node.RanNo, forwarded, configured)
	})
}

func TestCallsThatTimeOutInTheirLinksBacklogOpenNoBreaker(t *testing.T) {
	for name, ahead := range map[string]int{"behind other bodies": 12, "while their own is written": 0} {
		t.Run(name, func(t *testing.T) {
			withPair(t, func(context.Context, *node.Request) ([]byte, error) { return nil, nil }, func(t *testing.T, p *pair) {
				p.Set(nodetest.Conditions{Latency: time.Millisecond, BitsPerSecond: 1e6})
				p.wantServing(t)
				changes, large := eventsOf(p.a.Node(), node.EventBreaker), strings.Repeat("x", 256<<10)
				meanwhile(t, 0, func() { together(ahead, func(int) { _, _ = p.call(t.Context(), large) }) })
				time.Sleep(time.Millisecond)
				for range 6 {
					if _, err := p.call(timeout(t, 100*time.Millisecond), large); !errors.Is(err, node.ErrDeadline) {
						t.Errorf("got %v, want a deadline", err)
					}
				}
				if len(changes()) > 0 {
					t.Errorf("a breaker went %s", changes()[0].State)
				}
			})
		})
	}
}
