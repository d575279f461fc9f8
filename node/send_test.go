package node_test

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"testing"
	"time"

	"github.com/wilco-p2p/wilco/node"
	"github.com/wilco-p2p/wilco/node/nodetest"
)

func (p *pair) send(t *testing.T, body string, opts ...node.CallOption) node.ID {
	t.Helper()
	id, err := p.a.Node().Send(t.Context(), "b", "op", []byte(body), opts...)
	if err != nil {
		t.Error(err)
	}
	return id
}

func (p *pair) result(t *testing.T, q node.Query) node.RequestStatus {
	t.Helper()
	s, err := p.a.Node().Result(t.Context(), q)
	if err != nil {
		t.Error(err)
	}
	return s
}

func (p *pair) wantReply(t *testing.T, id node.ID, want string) {
	t.Helper()
	if s := p.result(t, node.Query{ID: id, Wait: true}); s.State != node.StateDone || string(s.Reply) != want {
		t.Errorf("the send is %s with %.40q, %v; want %.40q", s.State, s.Reply, s.Err, want)
	}
}

func (p *pair) wantSendFailure(t *testing.T, id node.ID, code node.Code, ran node.Ran) node.RequestStatus {
	t.Helper()
	s := p.result(t, node.Query{ID: id, Wait: true})
	wantFailed(t, s, code, ran)
	return s
}

func wantFailed(t *testing.T, s node.RequestStatus, code node.Code, ran node.Ran) {
	t.Helper()
	if !s.Over() || s.Err == nil {
		t.Errorf("the request is %s, want %s with ran: %s", s.State, code, ran)
		return
	}
	wantError(t, s.Err, code, ran)
}

func powerCycle(h *nodetest.Host) {
	h.Crash()
	h.Restart()
}

// sendIntoTheVoid makes a send whose REQUEST leaves and never arrives.
func (p *pair) sendIntoTheVoid(t *testing.T, opts ...node.CallOption) node.ID {
	t.Helper()
	p.wantServing(t)
	p.Partition("a", "b")
	id := p.send(t, "x", opts...)
	time.Sleep(5 * time.Second)
	return id
}

func TestASendOutlivesItsSenderAndWaitsForItsPeer(t *testing.T) {
	withPair(t, echo, func(t *testing.T, p *pair) {
		p.b.Crash()
		id := p.send(t, "x")
		powerCycle(p.a)
		time.Sleep(time.Minute)
		if s := p.result(t, node.Query{ID: id}); s.State != node.StateQueued || s.Err == nil || s.Err.Code != node.ErrUnreachable {
			t.Errorf("the send is %s, having met %v", s.State, s.Err)
		}
		p.b.Restart()
		p.wantReply(t, id, "x")
		p.b.Crash()
		powerCycle(p.a)
		p.wantReply(t, id, "x")
		p.wantStarts(t, 1)
	})
}

func TestASendRejoinsItsRunAfterACrashOrAShutdown(t *testing.T) {
	withPair(t, slowEcho(time.Minute), func(t *testing.T, p *pair) {
		id := p.send(t, "x")
		time.Sleep(time.Second)
		powerCycle(p.a)
		time.Sleep(time.Second)
		if s := p.result(t, node.Query{ID: id}); s.State != node.StateRunning {
			t.Errorf("the send is %s", s.State)
		}
		start := time.Now()
		if err := p.a.Node().Shutdown(t.Context()); err != nil || time.Since(start) > time.Second {
			t.Errorf("Shutdown took %v: %v", time.Since(start), err)
		}
		p.a.Restart()
		p.wantReply(t, id, "x")
		p.wantStarts(t, 1)
	})
}

func TestARestartedSenderDoesNotTryALedgerThatIsNew(t *testing.T) {
	withPair(t, slowEcho(time.Minute), func(t *testing.T, p *pair) {
		id := p.send(t, "x")
		time.Sleep(time.Second)
		p.a.Crash()
		p.b.Crash()
		p.b.LoseDisk()
		p.b.Restart()
		p.a.Restart()
		p.wantSendFailure(t, id, node.ErrLedgerChanged, node.RanUnknown)
		p.wantStarts(t, 1)
	})
}

func TestASendThatNeverLeftFailsAtItsDeadlineAndCanBeRetried(t *testing.T) {
	withPair(t, echo, func(t *testing.T, p *pair) {
		p.b.Crash()
		start := time.Now()
		id := p.send(t, "x", node.SendTimeout(time.Minute))
		p.wantSendFailure(t, id, node.ErrDeadline, node.RanNo)
		if took := time.Since(start); took != time.Minute {
			t.Errorf("it failed after %v", took)
		}
		p.b.Restart()
		time.Sleep(time.Minute)
		p.wantStarts(t, 0)
		resolve(t, p.a, node.Resolution{ID: id, Decision: node.ResolveRetry})
		p.wantReply(t, id, "x")
	})
}

func TestAfterItsDeadlineASendLearnsThatItNeverRan(t *testing.T) {
	withPair(t, echo, func(t *testing.T, p *pair) {
		id := p.sendIntoTheVoid(t, node.SendTimeout(time.Minute))
		if s := p.wantSendFailure(t, id, node.ErrDeadline, node.RanUnknown); !s.Asking {
			t.Error("the node is not asking")
		}
		powerCycle(p.a)
		p.Heal("a", "b")
		time.Sleep(20 * time.Second)
		if s := p.wantSendFailure(t, id, node.ErrDeadline, node.RanNo); s.Asking {
			t.Error("the node is still asking")
		}
		p.wantStarts(t, 0)
	})
}

func TestASendCollectsItsReplyAfterItsDeadline(t *testing.T) {
	withPair(t, slowEcho(10*time.Second), func(t *testing.T, p *pair) {
		id := p.send(t, "x", node.SendTimeout(time.Minute))
		time.Sleep(time.Second)
		p.a.Crash()
		time.Sleep(time.Hour)
		p.a.Restart()
		p.wantReply(t, id, "x")
	})
}

func TestARecordThatMayHaveExpiredProvesNothing(t *testing.T) {
	cfg := node.Config{Limits: node.Limits{KeyRetention: time.Minute}}
	withPairConfig(t, cfg, slowEcho(10*time.Second), func(t *testing.T, p *pair) {
		id := p.send(t, "x", node.SendTimeout(time.Minute))
		time.Sleep(time.Second)
		p.a.Crash()
		time.Sleep(10 * time.Minute)
		p.a.JumpClock(-time.Hour) // so the send seems to have time left
		p.a.Restart()
		time.Sleep(2 * time.Minute)
		p.wantSendFailure(t, id, node.ErrNotFound, node.RanUnknown)
		p.wantStarts(t, 1)
	})
}

func TestAJumpOfTheClockMovesNoDeadline(t *testing.T) {
	for _, jump := range []time.Duration{time.Hour, -time.Hour} {
		withPair(t, echo, func(t *testing.T, p *pair) {
			p.b.Crash()
			start := time.Now()
			id := p.send(t, "x", node.SendTimeout(time.Minute))
			p.a.JumpClock(jump)
			p.send(t, "y")
			powerCycle(p.a)
			p.wantSendFailure(t, id, node.ErrDeadline, node.RanNo)
			if took := time.Since(start).Round(time.Second); took != time.Minute {
				t.Errorf("after a jump of %v it failed in %v", jump, took)
			}
		})
	}
}

func TestKeyedSendsAndCallsAreOneRequest(t *testing.T) {
	withPair(t, echo, func(t *testing.T, p *pair) {
		id := p.send(t, "x", node.Key("k"))
		if again := p.send(t, "x", node.Key("k")); again != id {
			t.Errorf("the IDs are %v and %v", id, again)
		}
		p.mustCall(t, "x", node.Key("k"))
		if s := p.result(t, node.Query{Op: "op", Key: "k", Wait: true}); s.ID != id || string(s.Reply) != "x" {
			t.Errorf("by key: %+v", s)
		}
		_, err := p.a.Node().Send(t.Context(), "b", "op", []byte("y"), node.Key("k"))
		wantError(t, err, node.ErrConflict, node.RanNo)
		_, err = p.a.Node().Send(t.Context(), "c", "op", []byte("x"), node.Key("k"))
		wantError(t, err, node.ErrConflict, node.RanNo)
		p.wantStarts(t, 1)
	})
}

func TestCancellingASend(t *testing.T) {
	cancel := func(t *testing.T, p *pair, id node.ID) node.RequestStatus {
		s, err := p.a.Node().Cancel(t.Context(), node.Query{ID: id})
		if err != nil {
			t.Error(err)
		}
		return s
	}
	withPair(t, slowEcho(time.Hour), func(t *testing.T, p *pair) {
		p.Partition("a", "b")
		wantFailed(t, cancel(t, p, p.send(t, "unsent")), node.ErrCancelled, node.RanNo)
		p.Heal("a", "b")

		lost := p.sendIntoTheVoid(t)
		if s := cancel(t, p, lost); s.Over() {
			t.Errorf("with its peer out of reach the send is %s", s.State)
		}
		powerCycle(p.a)
		p.Heal("a", "b")
		p.wantSendFailure(t, lost, node.ErrCancelled, node.RanNo)
		p.wantStarts(t, 0)

		running := p.send(t, "running")
		time.Sleep(time.Second)
		wantFailed(t, cancel(t, p, running), node.ErrCancelled, node.RanYes)
	})
}

func TestCancelledSendWhoseHandlerThenDeclinesIsCancelled(t *testing.T) {
	declines := func(ctx context.Context, _ *node.Request) ([]byte, error) {
		<-ctx.Done()
		return nil, node.TryLater(0)
	}
	withPair(t, declines, func(t *testing.T, p *pair) {
		id := p.send(t, "x")
		time.Sleep(time.Second)
		must(p.a.Node().Cancel(t.Context(), node.Query{ID: id}))
		p.wantSendFailure(t, id, node.ErrCancelled, node.RanYes)
		p.wantStarts(t, 1)
	})
}

func TestADeadPeerAndLongRunsHoldUpNoOtherSend(t *testing.T) {
	h := func(ctx context.Context, req *node.Request) ([]byte, error) {
		if string(req.Body) == "long" {
			<-ctx.Done()
		}
		return req.Body, nil
	}
	withPair(t, h, func(t *testing.T, p *pair) {
		together(600, func(int) {
			p.send(t, "long")
			if _, err := p.a.Node().Send(t.Context(), "c", "op", nil); err != nil {
				t.Error(err)
			}
		})
		start := time.Now()
		p.wantReply(t, p.send(t, "short"), "short")
		if took := time.Since(start); took > time.Second {
			t.Errorf("the short send took %v", took)
		}
	})
}

func TestABacklogDrainsThroughABusyPeer(t *testing.T) {
	cfg := node.Config{Pools: map[string]node.Pool{"few": {Concurrency: 50, Queue: 50}}}
	withPairConfig(t, cfg, slowEcho(10*time.Millisecond), func(t *testing.T, p *pair) {
		p.b.Crash()
		ids := make([]node.ID, 800)
		together(len(ids), func(i int) { ids[i] = p.send(t, fmt.Sprint(i)) })
		powerCycle(p.a)
		p.b.Restart()
		for i, id := range ids {
			p.wantReply(t, id, fmt.Sprint(i))
		}
		p.wantStarts(t, int64(len(ids)))
	}, node.InPool("few"))
}

func TestAFullOutboxRefusesUntilAFailureIsDismissed(t *testing.T) {
	nodetest.Run(t, []string{"a", "b"}, func(t *testing.T, net *nodetest.Network) {
		p := &pair{Network: net, a: net.Start("a", node.Config{Limits: node.Limits{Sends: 1}}, nil)}
		net.Start("b", node.Config{}, nil)
		id := p.send(t, "x")
		p.wantSendFailure(t, id, node.ErrDenied, node.RanNo)
		p.a.Crash()
		p.a.JumpClock(365 * 24 * time.Hour)
		p.a.Restart()
		p.wantSendFailure(t, id, node.ErrDenied, node.RanNo)
		_, err := p.a.Node().Send(t.Context(), "b", "op", nil)
		if e := wantError(t, err, node.ErrBusy, node.RanNo); !strings.Contains(e.Message, "limit of 1 sends") {
			t.Errorf("the refusal is %q", e.Message)
		}
		resolve(t, p.a, node.Resolution{ID: id, Decision: node.ResolveDismiss})
		p.send(t, "y")
	})
}

func TestSendRefusesWhatCouldNeverBeDelivered(t *testing.T) {
	withPair(t, echo, func(t *testing.T, p *pair) {
		send := func(peer, op string, size int, opts ...node.CallOption) error {
			_, err := p.a.Node().Send(t.Context(), peer, op, make([]byte, size), opts...)
			return err
		}
		wantError(t, send("nobody", "op", 0), node.ErrBadRequest, node.RanNo)
		wantError(t, send("a", "op", 0), node.ErrBadRequest, node.RanNo)
		wantError(t, send("b", "o p", 0), node.ErrBadRequest, node.RanNo)
		wantError(t, send("b", "op", 0, node.SendTimeout(-1)), node.ErrBadRequest, node.RanNo)
		wantError(t, send("b", "op", 16<<20+1), node.ErrTooLarge, node.RanNo)

		n, err := node.New(node.Config{})
		if err != nil {
			t.Fatal(err)
		}
		defer n.Close()
		_, err = n.Send(t.Context(), p.b.Addr(), "op", nil)
		if e := wantError(t, err, node.ErrBadRequest, node.RanNo); !strings.Contains(e.Message, "no directory") {
			t.Errorf("the refusal is %q", e.Message)
		}
	})
}

func TestCallOnlyNodesTakeTurnsAtTheOutboxUntilANodeServes(t *testing.T) {
	dir := t.TempDir()
	peer, err := node.Identify(t.TempDir())
	if err != nil {
		t.Fatal(err)
	}
	open := func(callOnly bool) *node.Node {
		n, err := node.New(node.Config{Dir: dir, CallOnly: callOnly, Logger: slog.New(slog.DiscardHandler)})
		if err != nil {
			t.Fatal(err)
		}
		t.Cleanup(func() { n.Close() })
		return n
	}
	senders := []*node.Node{open(true), open(true), open(true)}
	together(len(senders), func(i int) {
		if _, err := senders[i].Send(t.Context(), peer, "op", nil); err != nil {
			t.Error(err)
		}
	})
	if list, err := open(false).Requests(t.Context(), 0); err != nil || len(list) != len(senders) {
		t.Errorf("Requests = %v, %v", list, err)
	}
	if _, err := senders[0].Send(t.Context(), peer, "op", nil); !errors.Is(err, node.ErrDirHeld) {
		t.Errorf("beside a serving node: %v", err)
	}
}
