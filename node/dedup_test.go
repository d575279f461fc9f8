package node_test

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"sync/atomic"
	"testing"
	"time"

	"github.com/wilco-p2p/wilco/node"
	"github.com/wilco-p2p/wilco/node/nodetest"
)

func TestCutConnectionRepeatsNothing(t *testing.T) {
	withPair(t, slowEcho(5*time.Second), func(t *testing.T, p *pair) {
		meanwhile(t, time.Second, func() {
			p.wantStarts(t, 100)
			p.Cut("a", "b")
		})
		together(100, func(i int) { p.mustCall(t, strconv.Itoa(i)) })
		p.wantStarts(t, 100)
	})
}

func TestResultLostInAPartitionIsReplayed(t *testing.T) {
	withPair(t, slowEcho(10*time.Millisecond), func(t *testing.T, p *pair) {
		p.wantServing(t)
		meanwhile(t, 5*time.Millisecond, func() { p.Partition("a", "b") })
		meanwhile(t, 5*time.Second, func() { p.Heal("a", "b") })
		var info node.Info
		p.mustCall(t, "once", node.Report(&info))
		p.wantStarts(t, 1)
		if !info.Replayed || info.Attempts != 2 {
			t.Errorf("got %+v, want a replay on the second attempt", info)
		}
	})
}

func TestCopiesOfOneKeyStartOnce(t *testing.T) {
	var serial atomic.Int64
	numbered := func(context.Context, *node.Request) ([]byte, error) {
		time.Sleep(time.Second)
		return fmt.Append(nil, "receipt ", serial.Add(1)), nil
	}
	withPair(t, numbered, func(t *testing.T, p *pair) {
		pay := func() {
			if reply, err := p.call(t.Context(), "10 EUR", node.Key("order-17")); err != nil || reply != "receipt 1" {
				t.Errorf("got %q, %v", reply, err)
			}
		}
		conflict := func() {
			_, err := p.call(t.Context(), "99 EUR", node.Key("order-17"))
			wantError(t, err, node.ErrConflict, node.RanNo)
		}
		meanwhile(t, 500*time.Millisecond, conflict)
		together(100, func(int) { pay() })
		// The wrong body must not make the right one a conflict, whichever comes first.
		together(100, func(i int) { []func(){pay, conflict}[i%2]() })
		p.b.Crash()
		p.b.Restart()
		pay()
		conflict()
		p.wantStarts(t, 1)
	})
}

func TestKeyIsKeptForADayAndNoLonger(t *testing.T) {
	withPair(t, echo, func(t *testing.T, p *pair) {
		p.mustCall(t, "x", node.Key("k"))
		p.Partition("a", "b") // spares a day of pings
		time.Sleep(24*time.Hour - time.Minute)
		p.Heal("a", "b")
		p.mustCall(t, "x", node.Key("k"))
		p.wantStarts(t, 1)
		time.Sleep(time.Hour)
		p.mustCall(t, "x", node.Key("k"))
		p.wantStarts(t, 2)
	})
}

func TestKeysOfDifferentCallersDoNotMeet(t *testing.T) {
	withPairConfig(t, node.Config{Allow: []string{"c"}}, echo, func(t *testing.T, p *pair) {
		p.mustCall(t, "from a", node.Key("k"))
		reply, err := p.Start("c", node.Config{}, nil).Node().Call(t.Context(), "b", "op", []byte("from c"), node.Key("k"))
		if err != nil || string(reply) != "from c" {
			t.Errorf("got %q, %v", reply, err)
		}
		p.wantStarts(t, 2)
	})
}

func TestHandlerErrorIsRecorded(t *testing.T) {
	declined := func(context.Context, *node.Request) ([]byte, error) { return nil, errors.New("card declined") }
	withPair(t, declined, func(t *testing.T, p *pair) {
		for range 2 {
			_, err := p.call(t.Context(), "", node.Key("k"))
			if e := wantError(t, err, node.ErrFailed, node.RanYes); e.Message != "card declined" {
				t.Errorf("the message is %q", e.Message)
			}
		}
		p.wantStarts(t, 1)
	})
}

func TestRefusedIDRunsWhenSentAgain(t *testing.T) {
	cfg := node.Config{Pools: map[string]node.Pool{"one": {Concurrency: 1, Queue: -1}}}
	withPairConfig(t, cfg, slowEcho(time.Second), func(t *testing.T, p *pair) {
		meanwhile(t, 0, func() { p.mustCall(t, "holds the slot") })
		time.Sleep(100 * time.Millisecond)
		var refusals []node.Code
		p.mustCall(t, "waits", node.Progress(func(e node.Event) {
			if e.Kind == node.EventRetry {
				refusals = append(refusals, e.Err.Code)
			}
		}))
		if len(refusals) == 0 || refusals[0] != node.ErrBusy {
			t.Errorf("the refusals were %v, want busy", refusals)
		}
		p.wantStarts(t, 2)
	}, node.InPool("one"))
}

func TestDuplicateIsReplayedFromAFullPool(t *testing.T) {
	cfg := node.Config{Pools: map[string]node.Pool{"one": {Concurrency: 1, Queue: -1}}}
	withPairConfig(t, cfg, slowEcho(time.Second), func(t *testing.T, p *pair) {
		p.mustCall(t, "done", node.Key("k"))
		meanwhile(t, 0, func() { p.mustCall(t, "holds the slot") })
		time.Sleep(100 * time.Millisecond)
		var info node.Info
		if p.mustCall(t, "done", node.Key("k"), node.Report(&info)); info.Attempts != 1 || !info.Replayed {
			t.Errorf("got %+v, want a replay at the first attempt", info)
		}
		time.Sleep(time.Second)
	}, node.InPool("one"))
}

func TestTryLaterEndsAfterTenAttemptsWithRanNo(t *testing.T) {
	later := func(context.Context, *node.Request) ([]byte, error) { return nil, node.TryLater(time.Second) }
	withPair(t, later, func(t *testing.T, p *pair) {
		began := time.Now()
		_, err := p.call(t.Context(), "", node.Key("k"))
		if e := wantError(t, err, node.ErrBusy, node.RanNo); e.Attempts != 10 || time.Since(began) < 9*time.Second {
			t.Errorf("gave up after %d attempts and %v", e.Attempts, time.Since(began))
		}
	})
}

func TestLostLedgerIsUnknownAndNoSecondRun(t *testing.T) {
	withPair(t, slowEcho(time.Minute), func(t *testing.T, p *pair) {
		meanwhile(t, time.Second, func() { p.b.Crash(); p.b.LoseDisk(); p.b.Restart() })
		_, err := p.call(t.Context(), "")
		wantError(t, err, node.ErrLedgerChanged, node.RanUnknown)
		p.wantStarts(t, 1)
		p.wantServing(t)
	})
}

func TestCallerThatSleptPastItsRecordDoesNotSendAgain(t *testing.T) {
	withPair(t, echo, func(t *testing.T, p *pair) {
		p.wantServing(t)
		p.Partition("a", "b")
		meanwhile(t, 3*time.Second, func() { p.a.JumpClock(time.Hour); p.Heal("a", "b") })
		_, err := p.call(t.Context(), "")
		if e := wantError(t, err, node.ErrNotFound, node.RanUnknown); e.Attempts != 1 {
			t.Errorf("it was sent %d times", e.Attempts)
		}
	})
}

func TestPeersThatCallEachOtherFromColdStartEachCallOnce(t *testing.T) {
	nodetest.Run(t, []string{"a", "b"}, func(t *testing.T, net *nodetest.Network) {
		var starts atomic.Int64
		names := []string{"a", "b"}
		for i, name := range names {
			net.Start(name, node.Config{Allow: []string{names[1-i]}}, func(n *node.Node) {
				n.Handle("op", func(context.Context, *node.Request) ([]byte, error) { starts.Add(1); return nil, nil })
			})
		}
		for round := range 200 {
			together(2, func(i int) {
				if _, err := net.Host(names[i]).Node().Call(t.Context(), names[1-i], "op", nil); err != nil {
					t.Errorf("round %d: %v", round, err)
				}
			})
			time.Sleep(100 * time.Millisecond)
			net.Cut("a", "b")
			net.Cut("b", "a")
			time.Sleep(time.Second)
		}
		if starts.Load() != 400 {
			t.Errorf("400 calls made %d starts", starts.Load())
		}
	})
}
