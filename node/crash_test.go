package node_test

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"testing"
	"time"

	"github.com/wilco-p2p/wilco/node"
	"github.com/wilco-p2p/wilco/node/nodetest"
)

func TestRunCutShortStaysInterrupted(t *testing.T) {
	withPair(t, slowEcho(time.Minute), func(t *testing.T, p *pair) {
		meanwhile(t, time.Second, func() { p.b.Crash(); p.b.Restart() })
		together(2, func(i int) {
			_, err := p.call(t.Context(), "", []node.CallOption{node.Key("k")}[:i]...)
			wantError(t, err, node.ErrInterrupted, node.RanUnknown)
		})
		p.Partition("a", "b")
		time.Sleep(3 * 24 * time.Hour)
		p.Heal("a", "b")
		_, err := p.call(t.Context(), "", node.Key("k"))
		wantError(t, err, node.ErrInterrupted, node.RanUnknown)
		p.wantStarts(t, 2)
	})
}

func TestUnsureHandlerLeavesItsRequestInterrupted(t *testing.T) {
	unsure := func(context.Context, *node.Request) ([]byte, error) {
		return nil, node.Unsure(errors.New("the bank hung up"))
	}
	withPair(t, unsure, func(t *testing.T, p *pair) {
		for range 2 {
			_, err := p.call(t.Context(), "", node.Key("k"))
			wantError(t, err, node.ErrInterrupted, node.RanUnknown)
		}
		p.wantStarts(t, 1)
	})
}

func TestIdempotentRunStartsAgainAndItsStepsReplay(t *testing.T) {
	nodetest.Run(t, []string{"a", "b", "bank"}, func(t *testing.T, net *nodetest.Network) {
		var charges, orders atomic.Int64
		net.Start("bank", node.Config{Allow: []string{"b"}}, func(n *node.Node) {
			n.Handle("charge", func(context.Context, *node.Request) ([]byte, error) {
				return fmt.Append(nil, "charge ", charges.Add(1)), nil
			})
		})
		b := net.Start("b", node.Config{Allow: []string{"a"}}, func(n *node.Node) {
			n.Handle("order", func(ctx context.Context, req *node.Request) ([]byte, error) {
				orders.Add(1)
				receipt, err := n.Call(ctx, "bank", "charge", nil, node.Step("pay"))
				if err != nil {
					return nil, err
				}
				req.Body = receipt
				return slowEcho(5*time.Second)(ctx, req)
			}, node.Idempotent())
		})
		a := net.Start("a", node.Config{}, nil).Node()
		meanwhile(t, time.Second, func() { b.Crash(); b.Restart() })
		for _, want := range []string{"charge 1", "charge 2"} {
			if reply, err := a.Call(t.Context(), "b", "order", nil); string(reply) != want || err != nil {
				t.Errorf("got %q, %v, want %q", reply, err, want)
			}
		}
		if orders.Load() != 3 {
			t.Errorf("two orders and a crash made %d starts", orders.Load())
		}
	})
}

func TestCancelAfterACrashDoesNotClaimThatAnIdempotentRunNeverStarted(t *testing.T) {
	withPair(t, slowEcho(time.Minute), func(t *testing.T, p *pair) {
		p.wantServing(t)
		ctx, cancel := context.WithCancel(t.Context())
		// The crash comes before the ACCEPTED, and loses the unsynced claim.
		meanwhile(t, 5*time.Millisecond, func() {
			p.b.Crash()
			p.b.Restart()
			cancel()
		})
		_, err := p.call(ctx, "")
		wantError(t, err, node.ErrCancelled, node.RanUnknown)
	}, node.Idempotent())
}

func TestWaitingCallsResumeAsSoonAsThePeerIsBack(t *testing.T) {
	for _, moved := range []bool{false, true} {
		withPair(t, echo, func(t *testing.T, p *pair) {
			p.wantServing(t)
			time.Sleep(time.Second)
			p.b.Crash()
			back := time.Now().Add(10 * time.Second)
			meanwhile(t, 10*time.Second, func() {
				if moved {
					p.b.Move()
				}
				p.b.Restart()
			})
			together(20, func(int) { p.mustCall(t, "waiting") })
			if late := time.Since(back); late > 50*time.Millisecond {
				t.Errorf("moved %v: answered %v after the return", moved, late)
			}
			p.wantStarts(t, 20)
		})
	}
}

func TestDirectoryServesOneNodeAndAnyNumberOfCallers(t *testing.T) {
	dir := t.TempDir()
	open := func(cfg node.Config) (*node.Node, error) {
		cfg.Dir = dir
		n, err := node.New(cfg)
		if err == nil {
			t.Cleanup(func() { _ = n.Close() })
		}
		return n, err
	}
	first, err := open(node.Config{})
	if err != nil {
		t.Fatal(err)
	}
	if _, err := open(node.Config{}); !errors.Is(err, node.ErrDirHeld) {
		t.Errorf("a second node got %v", err)
	}
	if caller, err := open(node.Config{CallOnly: true}); err != nil || caller.ID() != first.ID() {
		t.Errorf("a caller got %v", err)
	}
	if err := first.Close(); err != nil {
		t.Fatal(err)
	}
	if next, err := open(node.Config{}); err != nil || next.ID() != first.ID() {
		t.Errorf("the next node got %v", err)
	}
}

func TestANewLedgerCannotSayThatAKeyNeverRan(t *testing.T) {
	var ran atomic.Bool
	once := func(ctx context.Context, _ *node.Request) ([]byte, error) {
		if ran.Swap(true) {
			return nil, node.TryLater(time.Hour)
		}
		<-ctx.Done()
		return nil, ctx.Err()
	}
	withPair(t, once, func(t *testing.T, p *pair) {
		meanwhile(t, time.Second, func() { _ = p.b.Node().Close(); p.b.LoseDisk(); p.b.Restart() })
		_, err := p.call(timeout(t, time.Minute), "", node.Key("k"))
		if e, ok := errors.AsType[*node.Error](err); !ok || e.Ran == node.RanNo {
			t.Errorf("got %v", err)
		}
		p.wantStarts(t, 2)
	}, node.Idempotent())
}
