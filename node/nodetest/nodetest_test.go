package nodetest_test

import (
	"context"
	"errors"
	"sync/atomic"
	"testing"
	"time"

	"github.com/wilco-p2p/wilco/node"
	"github.com/wilco-p2p/wilco/node/nodetest"
)

// payments serves "pay", which works for a minute and succeeds even if it is stopped.
type payments struct {
	starts  atomic.Int32
	stopped atomic.Bool
}

func (p *payments) start(net *nodetest.Network, name string) *nodetest.Host {
	return net.Start(name, node.Config{Allow: []string{"a"}}, func(n *node.Node) {
		n.Handle("pay", func(ctx context.Context, _ *node.Request) ([]byte, error) {
			p.starts.Add(1)
			select {
			case <-ctx.Done():
				p.stopped.Store(true)
			case <-time.After(time.Minute):
			}
			return []byte("paid"), nil
		})
	})
}

func pay(t *testing.T, from *nodetest.Host, to string) error {
	_, err := from.Node().Call(t.Context(), to, "pay", nil, node.Key("order"), node.Timeout(2*time.Minute))
	return err
}

// withReplicas runs test a second after a has asked b, which shares c's ledger, to pay.
func withReplicas(t *testing.T, test func(t *testing.T, p *payments, a, b *nodetest.Host)) {
	nodetest.Run(t, []string{"a", "b", "c"}, func(t *testing.T, net *nodetest.Network) {
		net.ShareLedger("b", "c")
		p := new(payments)
		a, b := net.Start("a", node.Config{}, nil), p.start(net, "b")
		p.start(net, "c")
		go func() { _ = pay(t, a, "b") }()
		time.Sleep(time.Second)
		test(t, p, a, b)
		if starts := p.starts.Load(); starts != 1 {
			t.Errorf("the handler started %d times, want once", starts)
		}
	})
}

func TestACrashedReplicaRecordsNothingAndItsRunIsInterruptedAfterTheLease(t *testing.T) {
	withReplicas(t, func(t *testing.T, _ *payments, a, b *nodetest.Host) {
		crashed := time.Now()
		b.Crash()
		if err := pay(t, a, "c"); !errors.Is(err, node.ErrInterrupted) {
			t.Errorf("got %v, want interrupted", err)
		}
		if took := time.Since(crashed); took < nodetest.Lease || took > nodetest.Lease+time.Second {
			t.Errorf("the answer took %v, want the lease of %v", took, nodetest.Lease)
		}
	})
}

func TestALostLeaseInterruptsTheRunAndStopsItsHandler(t *testing.T) {
	withReplicas(t, func(t *testing.T, p *payments, a, b *nodetest.Host) {
		b.LoseLease()
		if err := pay(t, a, "c"); !errors.Is(err, node.ErrInterrupted) || !p.stopped.Load() {
			t.Errorf("got %v, and stopped is %v; want interrupted, and true", err, p.stopped.Load())
		}
	})
}

func TestCrashInSyncFallsBetweenAClaimAndItsHandler(t *testing.T) {
	nodetest.Run(t, []string{"a", "b"}, func(t *testing.T, net *nodetest.Network) {
		p := new(payments)
		a, b := net.Start("a", node.Config{}, nil), p.start(net, "b")
		time.Sleep(time.Second) // for the syncs of the start
		go func() { _ = pay(t, a, "b") }()
		startsAtCrash := int32(-1)
		if !b.CrashInSync(time.Second, func() { startsAtCrash = p.starts.Load() }) || startsAtCrash != 0 {
			t.Errorf("the crash came after %d starts, or in no sync; want it in the claim's", startsAtCrash)
		}
	})
}
