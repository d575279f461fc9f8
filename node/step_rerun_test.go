package node_test

import (
	"context"
	"sync/atomic"
	"testing"
	"time"

	"github.com/wilco-p2p/wilco/dedup"
	"github.com/wilco-p2p/wilco/node"
	"github.com/wilco-p2p/wilco/node/nodetest"
	"github.com/wilco-p2p/wilco/protocol"
)

func TestALostLeaseLeavesAStepForTheNextRun(t *testing.T) {
	withShop(t, true, payAndLinger(callStep("charge")), func(t *testing.T, s *shop) {
		s.chargeTime = 5 * time.Second
		served := eventsOf(s.Host("bank").Node(), node.EventServed)
		meanwhile(t, time.Second, s.Host("r1").LoseLease)
		if reply, err := s.caller.Call(t.Context(), "r1", "order", nil); string(reply) != "receipt 1" || len(s.running) != 2 {
			t.Errorf("got %q, %v after %d runs; want the receipt, from a second run", reply, err, len(s.running))
		}
		if events := served(); len(events) != 1 || events[0].Err != nil {
			t.Errorf("the bank served %+v, want one charge that was not cancelled", events)
		}
	})
}

func TestAStepsRecordsLastAsLongAsItsParentMayRunAgain(t *testing.T) {
	withPair(t, echo, func(t *testing.T, p *pair) {
		ledger := dedup.NewMemory(dedup.Options{})
		check(p.b.Node().Allow("c"))
		p.Start("c", node.Config{Allow: []string{"a"}, Ledger: ledger}, func(n *node.Node) {
			n.Handle("order", func(ctx context.Context, req *node.Request) ([]byte, error) {
				must(n.Call(ctx, "b", "op", nil, node.Step("pay")))
				if string(req.Body) == "interrupted" {
					return nil, node.Unsure(context.Canceled)
				}
				return obey(ctx, req)
			})
		})
		for ending, wantKept := range map[string]bool{"ok": false, "fail": false, "interrupted": true} {
			var info node.Info
			_, _ = p.a.Node().Call(t.Context(), "c", "order", []byte(ending), node.Report(&info))
			time.Sleep(5 * time.Second)
			key := dedup.StepKey{Parent: dedup.Key{Caller: p.a.ID(), ID: info.ID}, ID: protocol.StepID(p.a.ID(), info.ID, "pay")}
			if record := must(ledger.LookupStep(t.Context(), key)); (record != nil) != wantKept {
				t.Errorf("after %s, the step's record is %+v", ending, record)
			}
		}
	})
}

func TestARunThatWakesAfterItsSuccessorHasEndedRepeatsNoStep(t *testing.T) {
	var woken atomic.Bool
	h := func(ctx context.Context, n *node.Node, req *node.Request) ([]byte, error) {
		if !req.Again {
			defer woken.Store(true)
			// A process that was paused learns late that it has lost its lease.
			ctx = context.WithoutCancel(ctx)
			time.Sleep(time.Minute)
		}
		return callStep("charge")(ctx, n)
	}
	withShop(t, true, h, func(t *testing.T, s *shop) {
		meanwhile(t, time.Second, func() {
			first := <-s.running
			s.Partition("caller", first)
			s.Host(first).LoseLease()
		})
		if reply, err := s.caller.Call(t.Context(), "shop", "order", nil); string(reply) != "receipt 1" {
			t.Errorf("got %q, %v", reply, err)
		}
		time.Sleep(2 * time.Minute)
		if !woken.Load() {
			t.Error("the first run has not ended")
		}
		s.wantCharges(t, 1)
	})
}

func TestAStepThatWasRefusedWithoutProofIsNotSentByAnotherReplica(t *testing.T) {
	replicas := []string{"r1", "r2"}
	nodetest.Run(t, []string{"caller", "r1", "r2", "bank"}, func(t *testing.T, net *nodetest.Network) {
		s := &shop{Network: net}
		net.ShareLedger("bank")
		net.Start("bank", node.Config{Allow: replicas}, func(n *node.Node) {
			n.Handle("charge", func(context.Context, *node.Request) ([]byte, error) {
				if s.charges.Add(1) == 1 {
					net.Host("bank").LoseLease() // It then answers busy, ran unknown.
				}
				return nil, nil
			})
		})
		net.ShareLedger(replicas...)
		for _, name := range replicas {
			net.Start(name, node.Config{Allow: []string{"caller"}}, func(n *node.Node) {
				n.Handle("order", func(ctx context.Context, _ *node.Request) ([]byte, error) {
					return n.Call(ctx, "bank", "charge", nil, node.Step("pay"), node.Progress(func(e node.Event) {
						if e.Kind == node.EventRetry {
							net.Partition("caller", name)
							net.Host(name).LoseLease()
						}
					}))
				}, node.Idempotent())
			})
		}
		caller := net.Start("caller", node.Config{Groups: map[string]node.Group{"shop": {Members: replicas}}}, nil).Node()
		_, err := caller.Call(t.Context(), "shop", "order", nil)
		if e := wantError(t, err, node.ErrFailed, node.RanYes); e.Origin == nil || e.Origin.Code != node.ErrInterrupted {
			t.Errorf("the order failed with %v, want its step to be interrupted", err)
		}
		s.wantCharges(t, 1)
	})
}
