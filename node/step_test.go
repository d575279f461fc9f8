package node_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/wilco-p2p/wilco/node"
	"github.com/wilco-p2p/wilco/node/nodetest"
)

// shop is a caller, the replicas r1 and r2 of an idempotent "order", and a bank
// whose "charge" they call.
type shop struct {
	*nodetest.Network
	caller  *node.Node
	charges atomic.Int64
	// chargeTime is how long a charge takes.
	chargeTime time.Duration
	// running gets the name of each replica that starts an order.
	running chan string
}

// order is a handler on one replica.
type order func(ctx context.Context, n *node.Node, req *node.Request) ([]byte, error)

func withShop(t *testing.T, shared bool, h order, test func(*testing.T, *shop)) {
	t.Helper()
	replicas := []string{"r1", "r2"}
	nodetest.Run(t, []string{"caller", "r1", "r2", "bank"}, func(t *testing.T, net *nodetest.Network) {
		s := &shop{Network: net, running: make(chan string, 16)}
		charge := func(_ context.Context, req *node.Request) ([]byte, error) {
			number := s.charges.Add(1)
			time.Sleep(s.chargeTime)
			return fmt.Append(nil, number), req.Send([]byte("receipt "))
		}
		net.Start("bank", node.Config{Allow: replicas}, func(n *node.Node) {
			n.Handle("charge", charge)
			n.Handle("quote", charge, node.Idempotent())
		})
		if shared {
			net.ShareLedger(replicas...)
		}
		for _, name := range replicas {
			net.Start(name, node.Config{Allow: []string{"caller"}, DrainTimeout: time.Second}, func(n *node.Node) {
				n.Handle("order", func(ctx context.Context, req *node.Request) ([]byte, error) {
					s.running <- name
					return h(ctx, n, req)
				}, node.Idempotent())
			})
		}
		groups := map[string]node.Group{"shop": {Members: replicas, SharedLedger: shared}}
		s.caller = net.Start("caller", node.Config{Groups: groups}, nil).Node()
		test(t, s)
	})
}

// orderThroughRestart shuts down the replica that takes the order, a second later.
func (s *shop) orderThroughRestart(t *testing.T) (string, error) {
	meanwhile(t, time.Second, func() { _ = s.Host(<-s.running).Node().Shutdown(context.Background()) })
	reply, err := s.caller.Call(t.Context(), "shop", "order", nil)
	return string(reply), err
}

func (s *shop) wantCharges(t *testing.T, want int64) {
	t.Helper()
	if got := s.charges.Load(); got != want {
		t.Errorf("the bank charged %d times, want %d", got, want)
	}
}

// payAndLinger takes a step, outlasts a drain, and replies with what the step gave.
func payAndLinger(pay func(context.Context, *node.Node) ([]byte, error)) order {
	return func(ctx context.Context, n *node.Node, _ *node.Request) ([]byte, error) {
		receipt, err := pay(ctx, n)
		if e, ok := errors.AsType[*node.Error](err); ok {
			receipt = fmt.Appendf(nil, "%s, ran %s", e.Code, e.Ran)
		}
		return slowEcho(10*time.Second)(ctx, &node.Request{Body: receipt})
	}
}

func callStep(op string) func(context.Context, *node.Node) ([]byte, error) {
	return func(ctx context.Context, n *node.Node) ([]byte, error) {
		return n.Call(ctx, "bank", op, nil, node.Step("pay"))
	}
}

func streamStep(ctx context.Context, n *node.Node) ([]byte, error) {
	var chunks []string
	for chunk, err := range n.Stream(ctx, "bank", "charge", nil, node.Step("pay")) {
		if err != nil {
			return nil, err
		}
		chunks = append(chunks, string(chunk))
	}
	return []byte(strings.Join(chunks, "|")), nil
}

func sendStep(ctx context.Context, n *node.Node) ([]byte, error) {
	_, err := n.Send(ctx, "bank", "charge", nil, node.Step("pay"))
	return []byte("queued"), err
}

func TestAStepRunsOnceWhenItsParentMovesToAnotherReplica(t *testing.T) {
	const unknown = "interrupted, ran unknown"
	for name, c := range map[string]struct {
		shared     bool
		chargeTime time.Duration
		pay        func(context.Context, *node.Node) ([]byte, error)
		reply      string
		charges    int64
	}{
		"a result is replayed":              {true, 0, callStep("charge"), "receipt 1", 1},
		"a stream is replayed in its parts": {true, 0, streamStep, "receipt |1", 1},
		"a send is not queued again":        {true, 0, sendStep, "queued", 1},
		"a step in flight is unknown":       {true, 8 * time.Second, callStep("charge"), unknown, 1},
		"an idempotent one is sent again":   {true, 8 * time.Second, callStep("quote"), "receipt 2", 2},
		"with two ledgers it is unknown":    {false, 0, callStep("charge"), unknown, 1},
		"and so is a send":                  {false, 0, sendStep, unknown, 1},
		"unless it is idempotent":           {false, 0, callStep("quote"), "receipt 2", 2},
	} {
		t.Run(name, func(t *testing.T) {
			withShop(t, c.shared, payAndLinger(c.pay), func(t *testing.T, s *shop) {
				s.chargeTime = c.chargeTime
				if reply, err := s.orderThroughRestart(t); reply != c.reply || err != nil {
					t.Errorf("got %q, %v; want %q", reply, err, c.reply)
				}
				s.wantCharges(t, c.charges)
			})
		})
	}
}

func TestAStepInFlightIsCollectedByTheReplicaThatSentIt(t *testing.T) {
	for name, loseDisk := range map[string]bool{"after a crash": false, "after its ledger is lost": true} {
		t.Run(name, func(t *testing.T) {
			withShop(t, false, payAndLinger(callStep("charge")), func(t *testing.T, s *shop) {
				s.chargeTime = 5 * time.Second
				meanwhile(t, time.Second, func() {
					r1 := s.Host("r1")
					r1.Crash()
					if loseDisk {
						r1.LoseDisk()
					}
					r1.Restart()
				})
				if reply, err := s.caller.Call(t.Context(), "r1", "order", nil); string(reply) != "receipt 1" {
					t.Errorf("got %q, %v", reply, err)
				}
				s.wantCharges(t, 1)
			})
		})
	}
}

func TestAStepIsNotSentAgainToAPeerThatHasLostItsLedger(t *testing.T) {
	withShop(t, false, payAndLinger(callStep("charge")), func(t *testing.T, s *shop) {
		s.chargeTime = 2 * time.Second
		meanwhile(t, time.Second, func() {
			r1, bank := s.Host("r1"), s.Host("bank")
			r1.Crash()
			bank.Crash()
			bank.LoseDisk()
			bank.Restart()
			r1.Restart()
		})
		if reply, err := s.caller.Call(t.Context(), "r1", "order", nil); string(reply) != "ledger_changed, ran unknown" {
			t.Errorf("got %q, %v", reply, err)
		}
		s.wantCharges(t, 1)
	})
}

func TestAHedgeOrAnAlternateTakesNoStepAgain(t *testing.T) {
	var mark node.Degraded
	for name, c := range map[string]struct {
		peer string
		opts []node.CallOption
	}{
		"hedge":     {"shop", []node.CallOption{node.Hedge(time.Second)}},
		"alternate": {"r1", []node.CallOption{node.Timeout(12 * time.Second), node.Fallbacks(node.Alternate("r2", "")), node.AcceptDegraded(&mark)}},
	} {
		t.Run(name, func(t *testing.T) {
			withShop(t, true, payAndLinger(callStep("charge")), func(t *testing.T, s *shop) {
				_, _ = s.caller.Call(t.Context(), c.peer, "order", nil, c.opts...)
				if len(s.running) != 2 {
					t.Errorf("%d replicas started the order, want both", len(s.running))
				}
				s.wantCharges(t, 1)
			})
		})
	}
}

func TestAStepNameSucceedsOnceInARun(t *testing.T) {
	h := func(ctx context.Context, n *node.Node, _ *node.Request) ([]byte, error) {
		_, err := n.Call(ctx, "bank", "no-such-op", nil, node.Step("pay")) // A failure leaves the name free.
		wantError(t, err, node.ErrUnknownOp, node.RanNo)
		var mu sync.Mutex
		var receipts []byte
		together(3, func(int) {
			receipt, err := callStep("charge")(ctx, n)
			if err != nil && !strings.Contains(wantError(t, err, node.ErrConflict, node.RanYes).Message, "number the steps") {
				t.Errorf("the error gives no advice: %v", err)
			}
			mu.Lock()
			defer mu.Unlock()
			receipts = append(receipts, receipt...)
		})
		_, err = sendStep(ctx, n)
		wantError(t, err, node.ErrConflict, node.RanYes)
		return receipts, nil
	}
	withShop(t, false, h, func(t *testing.T, s *shop) {
		if reply, err := s.caller.Call(t.Context(), "r1", "order", nil); string(reply) != "receipt 1" {
			t.Errorf("got %q, %v", reply, err)
		}
		s.wantCharges(t, 1)
	})
}

func TestAStepThatDiffersFromItsEarlierRunHasRun(t *testing.T) {
	for want, loseDisk := range map[string]bool{"conflict, ran yes": false, "conflict, ran unknown": true} {
		t.Run(want, func(t *testing.T) {
			pay := func(ctx context.Context, n *node.Node) ([]byte, error) {
				return n.Call(ctx, "bank", "charge", []byte(time.Now().String()), node.Step("pay"))
			}
			withShop(t, false, payAndLinger(pay), func(t *testing.T, s *shop) {
				meanwhile(t, time.Second, func() {
					r1 := s.Host("r1")
					r1.Crash()
					if loseDisk {
						r1.LoseDisk()
					}
					r1.Restart()
				})
				if reply, err := s.caller.Call(t.Context(), "r1", "order", nil); string(reply) != want {
					t.Errorf("got %q, %v", reply, err)
				}
				s.wantCharges(t, 1)
			})
		})
	}
}
